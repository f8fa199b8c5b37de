//! Chooses among the candidates, and looks no further than it has to.

use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::ControlFlow;

use crate::candidate::release_of;
use crate::companions::Home;
use crate::fs::{self, FileId};
use crate::host::Module;
use crate::{Candidate, DRIVER_SONAME, Driver, Flaw, Host, Loaded, Source, cache, loader};

/// A search in progress.
#[derive(Debug)]
pub struct Search<'a> {
    pub host: &'a Host,
    candidates: Vec<Candidate>,
    /// The files and directories met so far: most have several paths.
    seen: Vec<FileId>,
    remaining: &'static [Stage],
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    Process,
    OverrideFile,
    /// `libcuda.so.1`, which is all that the loader would look for.
    Soname(&'static [Source]),
    /// Any `libcuda.so*`, for which directories have to be listed.
    Listing(&'static [Source]),
}

const SEARCH: &[Stage] = &[
    Stage::Process,
    Stage::Soname(Source::ORDINARY),
    Stage::Listing(Source::ORDINARY),
    Stage::Soname(&[Source::Compat]),
    Stage::Listing(&[Source::Compat]),
];
const ONLY_DIRECTORY: &[Stage] =
    &[Stage::Process, Stage::Soname(&[Source::Override]), Stage::Listing(&[Source::Override])];
const ONLY_FILE: &[Stage] = &[Stage::Process, Stage::OverrideFile];

/// How good a candidate is. Of equals, the first wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    can_work: bool,
    offers_enough: bool,
}

const BEST: Rank = Rank { can_work: true, offers_enough: true };

impl<'a> Search<'a> {
    pub fn new(host: &'a Host) -> Self {
        let remaining = match &host.only {
            None => SEARCH,
            Some(path) if fs::is_directory(path) => ONLY_DIRECTORY,
            Some(_) => ONLY_FILE,
        };
        Search { host, candidates: Vec::new(), seen: Vec::new(), remaining }
    }

    /// Those met so far, in order.
    pub fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    /// Loads the best candidate that the loader accepts, with its companions.
    pub fn load(&mut self) -> Option<Loaded> {
        let host = self.host;
        loop {
            let (candidate, driver) = self.choose()?;
            let path = candidate.path.clone();
            let is_loaded = candidate.source == Source::Process;
            let home = Home::new(host, &path, driver);
            let mut companions = home.load_dependencies();
            let flags = libc::RTLD_NODELETE | if is_loaded { libc::RTLD_NOLOAD } else { 0 };
            match loader::open(&path, flags) {
                Ok(handle) => {
                    home.provide_all(handle, &mut companions);
                    return Some(Loaded { handle, path: CString::new(path).ok()?, companions });
                }
                Err(message) => self.reject(&path, message),
            }
        }
    }

    /// The best candidate, found without loading anything.
    pub fn choose(&mut self) -> Option<(&Candidate, &Driver)> {
        while let Some((&stage, later)) = self.remaining.split_first() {
            let best = self.best().map(|(_, rank)| rank);
            if best == Some(BEST) {
                break;
            }
            // A name with a release in it is of no use without a kernel module.
            let is_futile = matches!(stage, Stage::Listing(_))
                && best.is_some_and(|rank| rank.offers_enough)
                && self.host.module() == Module::Absent;
            // A stage that stops early is run again if its find is rejected.
            if is_futile || self.run(stage, true).is_continue() {
                self.remaining = later;
            }
        }
        let (candidate, _) = self.best()?;
        Some((candidate, candidate.verdict.as_ref().ok()?))
    }

    /// Meets every candidate, also those that [`Self::choose`] has no need for.
    pub fn exhaust(&mut self) {
        for &stage in core::mem::take(&mut self.remaining) {
            _ = self.run(stage, false);
        }
    }

    /// The directories, and the cache, that a whole search looks in.
    pub fn places(&self) -> Vec<Vec<u8>> {
        let host = self.host;
        let places = |source: &Source| match source {
            Source::Cache => Vec::from([host.root.locate(cache::PATH).into_owned()]),
            _ => source.directories(host),
        };
        match host.only {
            Some(_) => places(&Source::Override),
            None => Source::ORDINARY.iter().chain([&Source::Compat]).flat_map(places).collect(),
        }
    }

    /// Records that the loader refused the candidate at `path`.
    pub fn reject(&mut self, path: &[u8], message: String) {
        if let Some(it) =
            self.candidates.iter_mut().find(|it| it.path == path && it.verdict.is_ok())
        {
            it.verdict = Err(Flaw::LoadFailed(message));
        }
    }

    /// One line on why there is no driver.
    #[cold]
    pub fn why_none(&self) -> String {
        let mut line = match &self.host.only {
            Some(path) => format!("CUDA_SHIM_DRIVER={} gives no driver", path.escape_ascii()),
            None => String::from("no driver was found"),
        };
        for Candidate { path, verdict, .. } in &self.candidates {
            if let Err(flaw) = verdict {
                line += &format!("; skipped {} ({flaw})", path.escape_ascii());
            }
        }
        line + "; `cuda-shim doctor` says what to do"
    }

    fn best(&self) -> Option<(&Candidate, Rank)> {
        let ranked = self.candidates.iter().filter_map(|it| Some((it, self.rank(it)?)));
        ranked.rev().max_by_key(|&(_, rank)| rank)
    }

    fn rank(&self, candidate: &Candidate) -> Option<Rank> {
        let driver = candidate.verdict.as_ref().ok()?;
        let offers_enough = self.host.minimum.is_none_or(|it| driver.offers() >= Some(it));
        let rank = Rank { can_work: driver.fit.can_work(), offers_enough };
        Some(if candidate.source == Source::Process { BEST } else { rank })
    }

    fn run(&mut self, stage: Stage, stops_at_best: bool) -> ControlFlow<()> {
        let host = self.host;
        let meet = |search: &mut Self, source, path| {
            let is_best = search.meet(source, path).is_some_and(|rank| rank == BEST);
            if is_best && stops_at_best {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        match stage {
            Stage::Process if host.objects.driver.is_empty() => {}
            Stage::Process => {
                let path = host.objects.driver.clone();
                let verdict = Ok(Driver::in_process(host, &path));
                self.candidates.push(Candidate { path, source: Source::Process, verdict });
            }
            Stage::OverrideFile => {
                let path = host.root.reach(host.only.clone().unwrap_or_default());
                let verdict = Driver::inspect(host, &path);
                self.candidates.push(Candidate { path, source: Source::Override, verdict });
            }
            Stage::Soname(sources) => {
                for &source in sources {
                    let name = DRIVER_SONAME.as_bytes();
                    source.each_path(host, name, &mut |path| meet(self, source, path))?;
                }
            }
            Stage::Listing(sources) => {
                for &source in sources {
                    for directory in source.directories(host) {
                        for path in self.list(&directory) {
                            self.meet(source, path);
                        }
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// Judges the file at `path`, if there is one and it is new.
    fn meet(&mut self, source: Source, path: Vec<u8>) -> Option<Rank> {
        let entry = rustix::fs::lstat(&*path).ok()?;
        let target = fs::kind(&entry).is_symlink().then(|| FileId::of(&path)).flatten();
        if !self.is_new(target.unwrap_or(FileId::from(&entry))) {
            return None;
        }
        let candidate = Candidate { verdict: Driver::inspect(self.host, &path), path, source };
        let rank = self.rank(&candidate);
        self.candidates.push(candidate);
        rank
    }

    /// The paths of `libcuda.so` and `libcuda.so.<digits and dots>` in `directory`, newest first.
    fn list(&mut self, directory: &[u8]) -> Vec<Vec<u8>> {
        const STEM: &[u8; 10] = b"libcuda.so";
        let key = |path: &[u8]| (release_of(path), path.len());
        let mut paths: Vec<Vec<u8>> = Vec::new();
        if FileId::of(directory).is_some_and(|id| self.is_new(id)) {
            for name in fs::list(directory, STEM) {
                if name.iter().skip(STEM.len()).all(|&it| it == b'.' || it.is_ascii_digit()) {
                    let path = fs::join(directory, &name);
                    // An insertion sort: `sort` would add kilobytes to the library.
                    let at = paths.partition_point(|other| key(other) > key(&path));
                    paths.insert(at, path);
                }
            }
        }
        paths.into_iter().map(|path| self.host.root.reach(path)).collect()
    }

    fn is_new(&mut self, id: FileId) -> bool {
        let is_new = !self.seen.contains(&id);
        self.seen.extend(is_new.then_some(id));
        is_new
    }
}
