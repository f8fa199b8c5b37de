//! Each generation of GPU, and the first and the last driver branch that supports it.

use core::fmt;

/// A GPU's compute capability: 90 is 9.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Capability(pub u16);

/// The GPUs of one architecture that arrived together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generation {
    pub name: &'static str,
    /// The first branch whose CUDA knows them.
    pub first_branch: u32,
    /// `None` while the newest driver supports them.
    pub last_branch: Option<u32>,
}

/// How a branch of the driver stands to a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Yes,
    NotYet {
        first: u32,
    },
    Dropped {
        last: u32,
    },
    /// No GPU known here has that capability.
    Unknown,
}

/// Capability, first branch, last branch. Jetson's drivers have no branch, so its GPUs have that of
/// the same CUDA version.
const GENERATIONS: &[(u16, u16, Option<u16>)] = &[
    (20, 256, Some(390)),
    (21, 256, Some(390)),
    (30, 295, Some(470)),
    (32, 331, Some(470)),
    (35, 304, Some(470)),
    (37, 340, Some(470)),
    (50, 331, Some(580)),
    (52, 343, Some(580)),
    (53, 346, Some(580)),
    (60, 361, Some(580)),
    (61, 367, Some(580)),
    (62, 367, Some(580)),
    (70, 384, Some(580)),
    (72, 390, Some(580)),
    (75, 410, None),
    (80, 450, None),
    (86, 455, None),
    (87, 470, None),
    (88, 580, None),
    (89, 520, None),
    (90, 520, None),
    (100, 570, None),
    // CUDA 13 calls this GPU 11.0.
    (101, 570, None),
    (103, 575, None),
    (107, 615, None),
    (110, 580, None),
    (120, 570, None),
    (121, 575, None),
];

impl Capability {
    /// Every capability that a GPU has, in ascending order.
    pub fn all() -> impl Iterator<Item = Capability> {
        GENERATIONS.iter().map(|&(number, ..)| Capability(number))
    }

    pub fn is_known(self) -> bool {
        self.generation().is_some()
    }

    pub fn generation(self) -> Option<Generation> {
        let &(_, first, last) = GENERATIONS.iter().find(|&&(number, ..)| number == self.0)?;
        let name = match self.0 {
            ..30 => "Fermi",
            30..50 => "Kepler",
            50..60 => "Maxwell",
            60..70 => "Pascal",
            70..75 => "Volta",
            75..80 => "Turing",
            80..89 => "Ampere",
            89 => "Ada",
            90..100 => "Hopper",
            107 => "Rubin",
            _ => "Blackwell",
        };
        Some(Generation { name, first_branch: first.into(), last_branch: last.map(u32::from) })
    }

    pub fn support(self, branch: u32) -> Support {
        let Some(generation) = self.generation() else { return Support::Unknown };
        match generation.last_branch {
            // A branch's later releases count on from its number: 470 has 474, and 580 has 582.
            Some(last) if branch >= last + 5 => Support::Dropped { last },
            _ if branch < generation.first_branch => {
                Support::NotYet { first: generation.first_branch }
            }
            _ => Support::Yes,
        }
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0 / 10, self.0 % 10)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drivers_gain_and_drop_gpus() {
        for (capability, branch, expected) in [
            (37, 470, Support::Yes),
            (37, 474, Support::Yes),
            (37, 495, Support::Dropped { last: 470 }),
            (60, 580, Support::Yes),
            (70, 590, Support::Dropped { last: 580 }),
            (75, 620, Support::Yes),
            (90, 470, Support::NotYet { first: 520 }),
            (999, 580, Support::Unknown),
        ] {
            assert_eq!(Capability(capability).support(branch), expected, "{capability} {branch}");
        }
    }

    #[test]
    fn every_gpu_that_a_toolkit_compiles_for_is_known() {
        let rows = include_str!("../../../symbols/compilers.toml").split("archs = \"").skip(1);
        let archs = rows.flat_map(|row| row.split('"').next().unwrap().split(' '));
        assert!(archs.clone().count() > 100);
        for arch in archs {
            let number = arch.trim_end_matches(['a', 'f']).parse().unwrap();
            assert!(Capability(number).is_known(), "sm_{arch} needs a row in GENERATIONS");
        }
    }
}
