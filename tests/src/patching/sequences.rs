//! Random sequences of edits and strips, against a model of what they should amount to.

use std::ops::Range;

use fastrand::Rng;

use super::{DEPENDENCY, FIRST_HOME, FORMS, Form, Lab, long_name};

const STEPS: usize = 10;

/// Interchangeable libraries, one of which a subject calls.
const PROVIDERS: [&str; 3] = [DEPENDENCY, "libp.so", "libdep-under-a-much-longer-name.so.1"];

/// More libraries than a linker leaves spare dynamic entries for. They share the tail `extra.so`.
const EXTRAS: [&str; 8] = [
    "extra.so",
    "libextra.so",
    "lib2-extra.so",
    "lib3-extra.so",
    "lib4-extra.so",
    "lib5-extra.so",
    "lib6-extra.so",
    "lib7-extra.so",
];

/// Runs one sequence for each of `seeds`, on files that are linked with `flags`.
pub fn check(lab: &Lab, seeds: Range<u64>, flags: &[&str], strippers: &[&str]) {
    let homes = [FIRST_HOME.to_owned(), "b".into(), long_name("c", 40), long_name("d", 250)];
    PROVIDERS.iter().for_each(|name| lab.dependency(&format!("{FIRST_HOME}/{name}")));
    lab.compile("extra", "", &["-shared"]);
    EXTRAS.iter().for_each(|name| lab.copy("extra", format!("{FIRST_HOME}/{name}")));
    homes[1..].iter().for_each(|home| drop(lab.tool("cp", ["-r", FIRST_HOME, home])));
    let mut directories: Vec<_> = homes.iter().map(|home| lab.absolute(home)).collect();
    directories.extend(homes[1..3].iter().map(|home| format!("$ORIGIN/{home}")));
    directories.push("/missing".into());

    for seed in seeds {
        let mut rng = Rng::with_seed(seed);
        let mut model = Model::link(lab, &mut rng, flags);
        eprintln!("seed {seed}: {model:?}");
        let mut original = lab.readelf("subject");
        for _ in 0..STEPS {
            if rng.u8(..5) == 0 {
                let stripper = rng.choice(strippers).unwrap();
                eprintln!("  {stripper}");
                lab.tool(stripper, ["subject"]);
                original = lab.readelf("subject");
                original.loads.truncate(model.linked_loads);
            } else {
                let args = model.edit(&mut rng, &directories);
                eprintln!("  {args:?}");
                lab.patch(args);
            }
            let found = lab.readelf("subject");
            found.assert_same_program(&original);
            assert!(found.loads.len() <= model.linked_loads + 1);
            assert_eq!(found.needed, model.needed);
            let expected = (model.tag.to_owned(), model.search_path(lab));
            assert_eq!(found.search_path, Some(expected).filter(|(_, list)| !list.is_empty()));
            for gone in directories.iter().filter(|it| !model.directories.contains(it)) {
                assert!(!lab.holds("subject", gone), "{gone} is not erased");
            }
            model.assert_loader_agrees(lab);
        }
    }
}

#[derive(Debug)]
struct Model {
    form: Form,
    linked_loads: usize,
    needed: Vec<String>,
    provider: &'static str,
    tag: &'static str,
    directories: Vec<String>,
}

impl Model {
    fn link(lab: &Lab, rng: &mut Rng, flags: &[&str]) -> Model {
        let form = rng.choice(FORMS).unwrap();
        let directories: Vec<_> =
            rng.bool().then(|| lab.absolute(FIRST_HOME)).into_iter().collect();
        let (tag, dtags) = match rng.bool() && !directories.is_empty() {
            true => ("RPATH", "--disable-new-dtags"),
            false => ("RUNPATH", "--enable-new-dtags"),
        };
        let hash = rng.choice(["gnu", "sysv", "both"]).unwrap();
        let build_id = rng.choice(["none", "sha1"]).unwrap();
        let mut options = format!("-Wl,{dtags},--hash-style={hash},--build-id={build_id}");
        directories.iter().for_each(|directory| options += &format!(",-rpath,{directory}"));
        lab.subject("subject", form, &[flags, &[&options]].concat());
        let linked = lab.readelf("subject");
        let (linked_loads, needed) = (linked.loads.len(), linked.needed);
        Model { form, linked_loads, needed, provider: DEPENDENCY, tag, directories }
    }

    /// Makes a random edit to the model, and gives the arguments that make it to the file.
    fn edit(&mut self, rng: &mut Rng, directories: &[String]) -> Vec<String> {
        let mut directory = || directories[rng.usize(..directories.len())].clone();
        let [a, b, c] = [directory(), directory(), directory()];
        let mut args = vec!["subject".to_owned()];
        match rng.u8(..6) {
            0 => {
                args.push(format!("--set-runpath={a}::{b}:{c}:"));
                self.directories.clear();
                [a, b, c].into_iter().for_each(|it| add(&mut self.directories, it));
            }
            1 => {
                args.push(format!("--set-runpath={a}"));
                self.directories = vec![a];
            }
            2 => {
                args.push(format!("--add-runpath={a}"));
                add(&mut self.directories, a);
            }
            3 => {
                let gone = rng.choice(&self.directories).unwrap_or(&a).clone();
                args.push(format!("--remove-runpath={gone}"));
                self.directories.retain(|it| *it != gone);
                if self.directories.is_empty() {
                    self.tag = "RUNPATH";
                }
            }
            4 => {
                for _ in 0..rng.usize(1..EXTRAS.len()) {
                    let extra = rng.choice(EXTRAS).unwrap();
                    args.push(format!("--add-needed={extra}"));
                    add(&mut self.needed, extra.into());
                }
            }
            _ => {
                let (old, new) = (self.provider, rng.choice(PROVIDERS).unwrap());
                args.extend(["--replace-needed", old, new].map(String::from));
                *self.needed.iter_mut().find(|it| *it == old).unwrap() = new.into();
                self.provider = new;
            }
        }
        args
    }

    /// As it reads in a command's output.
    fn search_path(&self, lab: &Lab) -> String {
        self.directories.join(":").replace(&lab.absolute(""), "/LAB/")
    }

    fn assert_loader_agrees(&self, lab: &Lab) {
        let ended = lab.load("subject", self.form);
        match self.search_path(lab).split(':').find(|it| !matches!(*it, "" | "/missing")) {
            Some(home) => {
                let home = home.replace("$ORIGIN", "/LAB");
                let expected = format!("{home}/{}\n", self.provider);
                assert_eq!((ended.code, &ended.stdout), (Some(0), &expected), "{}", ended.stderr);
            }
            None => {
                let expected = format!("{}: cannot open shared object file", self.provider);
                assert!(ended.stderr.contains(&expected), "{ended:?}");
            }
        }
    }
}

fn add(list: &mut Vec<String>, item: String) {
    if !list.contains(&item) {
        list.push(item);
    }
}
