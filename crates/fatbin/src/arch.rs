//! GPUs, the architectures that code is compiled for, and which runs on which.

use alloc::format;
use alloc::string::String;
use core::fmt;
use core::str::FromStr;

/// A compute capability: 90 is 9.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gpu(u16);

/// What code is compiled for, such as `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arch {
    pub gpu: Gpu,
    pub suffix: Suffix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suffix {
    None,
    /// `a`: for that one GPU.
    Specific,
    /// `f`: for that GPU and the later ones of its family.
    Family,
}

impl Gpu {
    pub fn new(number: u32) -> Option<Gpu> {
        (number < 1000).then_some(Gpu(number as u16))
    }

    pub fn number(self) -> u16 {
        self.0
    }

    pub fn major(self) -> u16 {
        self.0 / 10
    }

    /// Whether it is a Tegra that shares its major number with discrete GPUs. NVIDIA promises
    /// nothing for a cubin that crosses between the two.
    pub fn is_tegra(self) -> bool {
        matches!(self.0, 32 | 53 | 62 | 72 | 87 | 88 | 101)
    }
}

impl Arch {
    /// Whether PTX for this architecture can be compiled for `gpu`.
    pub fn ptx_suits(self, gpu: Gpu) -> bool {
        match self.suffix {
            Suffix::None => gpu >= self.gpu,
            Suffix::Specific => gpu == self.gpu,
            Suffix::Family => self.cubin_suits(gpu),
        }
    }

    /// Whether a cubin for this architecture is binary compatible with `gpu`, but see
    /// [`Gpu::is_tegra`].
    pub fn cubin_suits(self, gpu: Gpu) -> bool {
        let is_later_minor = gpu.major() == self.gpu.major() && gpu >= self.gpu;
        match self.suffix {
            Suffix::None => is_later_minor,
            Suffix::Specific => gpu == self.gpu,
            Suffix::Family => is_later_minor && gpu.is_tegra() == self.gpu.is_tegra(),
        }
    }

    /// The name without `sm_`, as CMake writes it: `90a`.
    pub fn short_name(self) -> String {
        let suffix = match self.suffix {
            Suffix::None => "",
            Suffix::Specific => "a",
            Suffix::Family => "f",
        };
        format!("{}{suffix}", self.gpu.0)
    }
}

impl From<Gpu> for Arch {
    fn from(gpu: Gpu) -> Arch {
        Arch { gpu, suffix: Suffix::None }
    }
}

impl FromStr for Arch {
    type Err = &'static str;

    /// Takes nvcc's `sm_90a`, CMake's `90a` and nvidia-smi's `9.0`.
    fn from_str(text: &str) -> Result<Arch, &'static str> {
        let text = text.strip_prefix("sm_").unwrap_or(text).as_bytes();
        let (number, suffix) = match text {
            [number @ .., b'a'] => (number, Suffix::Specific),
            [number @ .., b'f'] => (number, Suffix::Family),
            number => (number, Suffix::None),
        };
        match number {
            [major @ .., b'.', minor] | [major @ .., minor]
                if matches!(major, [b'1'..=b'9'] | [b'1'..=b'9', b'0'..=b'9'])
                    && minor.is_ascii_digit() =>
            {
                let digits = major.iter().chain([minor]).map(|digit| u16::from(digit - b'0'));
                Ok(Arch { gpu: Gpu(digits.fold(0, |number, digit| number * 10 + digit)), suffix })
            }
            _ => Err("expected a GPU such as sm_90, sm_90a or 9.0"),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "sm_{}", self.short_name())
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Arch::from(*self).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arch(text: &str) -> Arch {
        text.parse().unwrap()
    }

    #[test]
    fn spellings() {
        for (text, name) in [("sm_90a", "sm_90a"), ("100f", "sm_100f"), ("12.1", "sm_121")] {
            assert_eq!(arch(text).to_string(), name);
        }
        for text in ["", "sm_", "a", "9", "09", "sm_9000", "9.10", ".9", "sm_90b", "+90", "h100"] {
            assert!(text.parse::<Arch>().is_err(), "{text}");
        }
    }

    #[test]
    fn what_runs_where() {
        let check = |code, gpu, expected| {
            let (code, gpu) = (arch(code), arch(gpu).gpu);
            assert_eq!((code.cubin_suits(gpu), code.ptx_suits(gpu)), expected, "{code} on {gpu}");
        };
        check("80", "86", (true, true));
        check("86", "80", (false, false));
        check("80", "90", (false, true));
        check("90a", "90", (true, true));
        check("100a", "103", (false, false));
        check("100f", "103", (true, true));
        check("100f", "101", (false, false));
        check("100f", "120", (false, false));
    }
}
