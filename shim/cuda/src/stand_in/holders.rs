//! Which names the process's objects hold as strings, so as to pass them to `dlsym`.
//!
//! A framework's libraries come to gigabytes, so little of them is read: only those that call
//! `dlsym` and are small, and of those the newest. `docs/running.md` states these limits.

use core::ops::ControlFlow;

use cushim_dispatch::objects::{self, Object};

use super::strings::{SymbolSet, has_suffix};
use super::tables::{Tables, constants};

const MIB: usize = 1 << 20;

/// How much of the program's constants is read.
const MAX_PROGRAM: usize = 32 * MIB;

/// A library with more constants than this is not read.
const MAX_LIBRARY: usize = 16 * MIB;

/// How much is read of all libraries together, in one survey.
const MAX_LIBRARIES: usize = 32 * MIB;

/// A file with this many names like `cuMemAlloc_v2` was generated from a whole `cuda.h`.
const SUFFIXES_OF_A_BINDING: usize = 50;

/// These hold many names and want none from `dlsym`: they define them, give them to
/// `cuGetProcAddress`, or print them.
const NOT_HOLDERS: [&[u8]; 5] =
    [b"libcuda.so", b"libcuda_shim.so", b"libnvidia-", b"libcudart", b"libcupti"];

/// In the path of numba's extension modules. Its guessing is done in Python, out of sight.
const NUMBA: &[u8] = b"/numba/";

#[derive(Default)]
pub(super) struct Survey {
    /// How many objects the process has ever loaded.
    pub(super) loads: u64,
    pub(super) held: SymbolSet,
    /// Those that a complete binding holds. Older cudarc looks them all up, and panics at a gap.
    pub(super) held_by_bindings: SymbolSet,
    /// Whether a package is loaded that is known to guess names.
    pub(super) has_guesser: bool,
}

impl Survey {
    /// Looks at the objects that came after the first `seen` that the process ever loaded.
    pub(super) fn of_objects_after(seen: u64) -> Survey {
        let mut survey = Survey::default();
        let mut count: u64 = 0;
        objects::each(|object| {
            survey.loads = object.loads();
            count += 1;
            if survey.loads == seen { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        if survey.loads == seen {
            return survey;
        }
        // New objects are at the end of the loader's list.
        let first_new = count.saturating_sub(survey.loads - seen);

        let mut unread = 0;
        each_from(first_new, |object| {
            if object.path().is_empty() {
                survey.add(&names_in(object, MAX_PROGRAM));
            } else {
                survey.has_guesser |= is_numba(object.path().to_bytes());
                unread += size_to_read(object).unwrap_or(0);
            }
        });
        // The oldest libraries are passed over until the rest fits the budget.
        if unread > 0 {
            each_from(first_new, |object| {
                let Some(size) = size_to_read(object) else { return };
                if unread <= MAX_LIBRARIES {
                    survey.add(&names_in(object, MAX_LIBRARY));
                }
                unread = unread.saturating_sub(size);
            });
        }
        survey
    }

    fn add(&mut self, names: &SymbolSet) {
        self.held.add_all(names);
        if names.iter().filter(|&symbol| has_suffix(symbol)).count() >= SUFFIXES_OF_A_BINDING {
            self.held_by_bindings.add_all(names);
        }
    }
}

fn each_from(first: u64, mut visit: impl FnMut(Object<'_>)) {
    let mut position = 0;
    objects::each(|object| {
        if position >= first {
            visit(object);
        }
        position += 1;
        ControlFlow::Continue(())
    });
}

fn is_numba(path: &[u8]) -> bool {
    path.ends_with(b"-linux-gnu.so") && path.windows(NUMBA.len()).any(|part| part == NUMBA)
}

/// The size of a library's constants, if they are to be read.
fn size_to_read(object: Object<'_>) -> Option<usize> {
    let file_name = object.path().to_bytes().rsplit(|&byte| byte == b'/').next()?;
    let is_excluded = NOT_HOLDERS.iter().any(|prefix| file_name.starts_with(prefix));
    if object.path().is_empty() || is_excluded || !Tables::of(object)?.imports(c"dlsym") {
        return None;
    }
    let size = constants(object).map(<[u8]>::len).sum();
    (size <= MAX_LIBRARY).then_some(size)
}

fn names_in(object: Object<'_>, mut budget: usize) -> SymbolSet {
    let mut names = SymbolSet::default();
    for constants in constants(object) {
        let size = constants.len().min(budget);
        names.add_those_in(&constants[..size]);
        budget -= size;
    }
    names
}
