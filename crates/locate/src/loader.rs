//! Asks the process's dynamic loader what it has loaded and where it looks, and has it load.

use alloc::borrow::Cow;
use alloc::ffi::CString;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::ptr::{self, NonNull};
use core::slice;

use cushim_dispatch::Front;
use cushim_dispatch::link_map::LinkMap;

use crate::elf::{Image, Library, SEGMENT_SIZE};

#[cfg(target_arch = "x86_64")]
macro_rules! multiarch {
    ($before:literal $(, $after:literal)?) => { concat!($before, "/x86_64-linux-gnu" $(, $after)?) };
}
#[cfg(target_arch = "aarch64")]
macro_rules! multiarch {
    ($before:literal $(, $after:literal)?) => { concat!($before, "/aarch64-linux-gnu" $(, $after)?) };
}
pub(crate) use multiarch;

/// The default directories of the loaders of Debian, Fedora and Arch, and of their relatives.
const LOADER_DEFAULTS: [&[&str]; 3] = [
    &[multiarch!("/lib"), multiarch!("/usr/lib"), "/lib", "/usr/lib"],
    &["/lib64", "/usr/lib64"],
    &["/usr/lib"],
];

/// A loaded object. glibc's handles are pointers to its list's nodes.
pub(crate) type Handle = NonNull<c_void>;

/// Loads a library without adding its symbols to the process's own.
pub(crate) fn open(path: &[u8], flags: c_int) -> Result<Handle, String> {
    let path = CString::new(path).map_err(|_| String::new())?;
    // SAFETY: `path` is a C string, and running the library's constructors is what is asked for.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | flags) };
    NonNull::new(handle).ok_or_else(|| {
        // SAFETY: it has no precondition.
        let error = NonNull::new(unsafe { libc::dlerror() });
        // SAFETY: it is a C string until this thread next calls the loader.
        let error = error.map(|error| unsafe { CStr::from_ptr(error.as_ptr()) });
        error.unwrap_or_default().to_bytes().escape_ascii().to_string()
    })
}

/// Gives up a handle from [`open`].
pub(crate) fn close(handle: Handle) {
    // SAFETY: the handle is from `dlopen`, and nothing of its library has been used.
    unsafe { libc::dlclose(handle.as_ptr()) };
}

/// What matters here of the objects that are in the process.
#[derive(Debug)]
pub(crate) struct Objects {
    /// The path of the first real driver. Empty if there is none.
    pub(crate) driver: Vec<u8>,
    program: Option<Handle>,
    /// The first object that depends on either soname and has a search path of its own. It may have
    /// been unloaded since.
    dependent: Option<Handle>,
    /// The first object that has no search path of its own. The loader is one, so this was there
    /// from the start, and stays.
    pub(crate) plain: Option<Handle>,
}

impl Objects {
    pub(crate) fn scan() -> Objects {
        // SAFETY: a null path asks for the program, and loads nothing.
        let program = NonNull::new(unsafe { libc::dlopen(ptr::null(), libc::RTLD_LAZY) });
        let driver = Vec::with_capacity(libc::PATH_MAX as usize);
        let mut objects = Objects { driver, program, dependent: None, plain: None };
        // SAFETY: `visit` takes its last argument for what is passed here.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut objects).cast()) };
        objects
    }

    /// The object whose search path would have led to the driver if the shim were not in between.
    pub(crate) fn asker(&self) -> Option<Handle> {
        self.dependent.or(self.program)
    }

    /// This must not allocate. The loader holds a lock here that `fork` does not reset, and a
    /// thread that waits for `malloc` while another forks would leave it held in the child.
    fn note(&mut self, name: &CStr, library: &Library<'_>) {
        let is_driver = library.has_driver_soname() || name.to_bytes().ends_with(b"/libcuda.so.1");
        let fits = name.count_bytes() <= self.driver.capacity();
        if is_driver
            && fits
            && !Front::has_name(name)
            && self.driver.is_empty()
            && library.identify().is_ok()
        {
            self.driver.extend_from_slice(name.to_bytes());
        }
        let is_ours = |needed: Cow<'_, [u8]>| {
            needed.starts_with(b"libcuda_shim.so.1\0") || needed.starts_with(b"libcuda.so.1\0")
        };
        if !library.has_search_path() {
            self.plain = self.plain.or_else(|| self.handle(name));
        } else if self.dependent.is_none() && library.needed().any(is_ours) {
            self.dependent = self.handle(name);
        }
    }

    /// The handle of the object being visited. `dlopen` would run its constructors out of turn.
    fn handle(&self, name: &CStr) -> Option<Handle> {
        // SAFETY: this runs within `dl_iterate_phdr`.
        unsafe { find_loaded(self.program?, |map| ptr::eq(map.name, name.as_ptr())) }
    }

    /// Runs `work` while `object` cannot be unloaded. `None` if it is gone already.
    fn while_loaded<T>(&self, object: Handle, work: impl FnOnce() -> T) -> Option<T> {
        unsafe extern "C" fn once(
            _: *mut libc::dl_phdr_info,
            _: usize,
            work: *mut c_void,
        ) -> c_int {
            // SAFETY: it is what `while_loaded` passed.
            unsafe { (*work.cast::<&mut dyn FnMut()>())() };
            1
        }
        let program = self.program?;
        if object == program || Some(object) == self.plain {
            return Some(work());
        }
        let (mut work, mut result) = (Some(work), None);
        let mut guarded: &mut dyn FnMut() = &mut || {
            // SAFETY: this runs within `dl_iterate_phdr`.
            if unsafe { find_loaded(program, |map| ptr::addr_eq(map, object.as_ptr())) }.is_some() {
                result = work.take().map(|work| work());
            }
        };
        // SAFETY: `once` takes its last argument for what is passed here.
        unsafe { libc::dl_iterate_phdr(Some(once), (&raw mut guarded).cast()) };
        result
    }
}

/// # Safety
///
/// `dl_iterate_phdr` is running, which keeps the loader's list from changing.
unsafe fn find_loaded(program: Handle, is_it: impl Fn(&LinkMap) -> bool) -> Option<Handle> {
    let mut node = program.cast::<LinkMap>();
    // SAFETY: the program is the first node of a list that does not change.
    unsafe {
        while !is_it(node.as_ref()) {
            node = node.as_ref().next?;
        }
    }
    Some(node.cast())
}

unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, objects: *mut c_void) -> c_int {
    // SAFETY: the loader describes a mapped object, with a name and that many program headers,
    // and `objects` is what `scan` passed.
    let (objects, name, table, image) = unsafe {
        let info = &*info;
        let size = usize::from(info.dlpi_phnum) * SEGMENT_SIZE;
        let table = slice::from_raw_parts(info.dlpi_phdr.cast::<u8>(), size);
        let name = CStr::from_ptr(info.dlpi_name);
        (&mut *objects.cast::<Objects>(), name, table, Mapped(info.dlpi_addr))
    };
    if let Some(library) = Library::new(&image, table.into()) {
        objects.note(name, &library);
    }
    0
}

/// An object in memory, by its bias.
struct Mapped(u64);

impl Image for Mapped {
    fn size(&self) -> u64 {
        u64::MAX
    }

    fn fetch(&self, _: u64, address: u64, length: usize) -> Option<Cow<'_, [u8]>> {
        let start = self.0.wrapping_add(address) as *const u8;
        // SAFETY: `Library` asks only for bytes within a readable segment, and the object stays
        // mapped while it is visited.
        Some(unsafe { slice::from_raw_parts(start, length) }.into())
    }

    fn bias(&self) -> u64 {
        self.0
    }
}

/// Where the loader looks for a library that one object asks for by name.
///
/// It comes from the loader, so separators, empty entries, tokens, secure mode, `--library-path` and
/// later changes to the environment all have the effect that they have there.
#[derive(Debug, Default)]
pub(crate) struct SearchPath {
    /// From `DT_RPATH`, `LD_LIBRARY_PATH` and `DT_RUNPATH`.
    pub(crate) directories: Vec<Vec<u8>>,
    /// Those that follow the cache, if this is a distribution's loader.
    pub(crate) defaults: &'static [&'static str],
}

impl SearchPath {
    pub(crate) fn of(object: Handle, objects: &Objects) -> SearchPath {
        let answer = ask_for_search_path(object, objects);
        let count = answer.first().map_or(0, |header| header.1 as usize);
        let entries = answer.iter().skip(1).take(count).filter(|entry| entry.0 != 0);
        // SAFETY: each entry that the loader filled in points to a C string within `answer`.
        let name = |entry: &Pair| unsafe { CStr::from_ptr(entry.0 as *const c_char) }.to_bytes();
        let mut names = Vec::with_capacity(count);
        names.extend(entries.map(name));

        // The loader does not say where its defaults start, so they are known by sight.
        let split = |defaults: &'static [&str]| {
            let (own, tail) = names.split_at_checked(names.len().checked_sub(defaults.len())?)?;
            tail.iter().zip(defaults).all(|(a, b)| *a == b.as_bytes()).then_some((own, defaults))
        };
        let (own, defaults) = LOADER_DEFAULTS.into_iter().find_map(split).unwrap_or((&names, &[]));
        SearchPath { directories: own.iter().map(|name| name.to_vec()).collect(), defaults }
    }

    /// Whether the loader can be trusted to read `/etc/ld.so.cache`. One with defaults of its own,
    /// like Nix's, has its own cache too, and one that was run as a command may be told to use none.
    pub(crate) fn has_cache(&self) -> bool {
        // SAFETY: it has no precondition.
        !self.defaults.is_empty() && unsafe { libc::getauxval(libc::AT_BASE) } != 0
    }
}

/// `Dl_serinfo` is one of these with a size and a count, then one `Dl_serpath` for each directory
/// with a name and flags, then the names.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Pair(usize, c_uint);

fn ask_for_search_path(object: Handle, objects: &Objects) -> Vec<Pair> {
    let ask = |request, answer: &mut [Pair]| {
        // SAFETY: `object` is loaded meanwhile, and `answer` is as large as `request` needs.
        let ask = || unsafe { libc::dlinfo(object.as_ptr(), request, answer.as_mut_ptr().cast()) };
        objects.while_loaded(object, ask) == Some(0)
    };
    let mut sizes = [Pair::default(); 2];
    if !ask(libc::RTLD_DI_SERINFOSIZE, &mut sizes) {
        return Vec::new();
    }
    let [header @ Pair(size, _), _] = sizes;
    let mut answer = Vec::with_capacity(size.div_ceil(size_of::<Pair>()) + 1);
    answer.push(header);
    answer.resize(answer.capacity(), Pair::default());
    ask(libc::RTLD_DI_SERINFO, &mut answer);
    answer
}
