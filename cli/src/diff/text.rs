//! The changes as text: `+` is added, `-` is removed and `~` is changed.

use std::fmt::{self, Display, Formatter};

use crate::diff::changes::{Adaptation, Change, Changes, Member, Shape, TypeChange, Variant};

impl Display for Changes {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (remapped, withdrawn): (Vec<_>, Vec<_>) =
            self.header_names.iter().partition(|change| change.new.is_some());
        // The per-thread variant of a name follows the legacy one, so only exceptions are shown.
        let per_thread = self.per_thread_header_names.iter().filter(|change| {
            change.new.is_some() && self.header_names.iter().all(|it| it.name != change.name)
        });
        let sections: [(_, Vec<_>); 6] = [
            ("Entry points", self.entry_points.iter().map(entry_point).collect()),
            ("Source names that mean another variant", remapped.into_iter().map(name).collect()),
            (
                "Source names that mean another variant in per-thread mode",
                per_thread.map(name).collect(),
            ),
            (
                "Source names that are no longer declared",
                withdrawn.iter().map(|change| format!("  - {}\n", change.name)).collect(),
            ),
            ("Types", self.types.iter().map(ty).collect()),
            ("Constants", self.constants.iter().map(|change| format!("  {change}\n")).collect()),
        ];

        write!(f, "Toolkit {} to {}", self.from, self.to)?;
        if sections.iter().all(|(_, items)| items.is_empty()) {
            write!(f, ": no changes")?;
        }
        writeln!(f)?;
        for (title, items) in sections.iter().filter(|(_, items)| !items.is_empty()) {
            write!(f, "\n{title} ({})\n{}", items.len(), items.concat())?;
        }
        Ok(())
    }
}

fn entry_point(change: &Change<Variant>) -> String {
    let adapter = change.new.as_ref().and_then(|new| new.adapter.as_ref());
    prototypes("  ", change) + &adapter.map_or(String::new(), |it| format!("      {it}\n"))
}

fn name(change: &Change<Variant>) -> String {
    let adapter = change.new.as_ref().and_then(|new| new.adapter.as_ref());
    let adapter = adapter.map_or("the shim does not adapt it".to_owned(), |it| it.to_string());
    format!("  ~ {}\n{}      {adapter}\n", change.name, prototypes("      ", change))
}

fn prototypes(indent: &str, change: &Change<Variant>) -> String {
    let sides = [('-', &change.old), ('+', &change.new)].into_iter();
    sides
        .filter_map(|(sign, side)| Some(format!("{indent}{sign} {}\n", side.as_ref()?.prototype)))
        .collect()
}

fn ty(TypeChange { change, members }: &TypeChange) -> String {
    let head = if change.old == change.new {
        format!("  ~ {}\n", change.name)
    } else {
        format!("  {change}\n")
    };
    members.iter().fold(head, |text, member| format!("{text}      {member}\n"))
}

impl<T: Display> Display for Change<T> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match (&self.name, &self.old, &self.new) {
            (name, Some(old), Some(new)) => write!(f, "~ {name}: {old} -> {new}"),
            (name, Some(old), None) => write!(f, "- {name}: {old}"),
            (name, None, Some(new)) => write!(f, "+ {name}: {new}"),
            (_, None, None) => Ok(()),
        }
    }
}

impl Display for Adaptation {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "the shim adapts it down to driver {}", self.oldest_driver)?;
        self.refuses.map_or(Ok(()), |refuses| write!(f, "; refused: {refuses}"))
    }
}

impl Display for Shape {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Shape::Alias { ty } => write!(f, "typedef of {ty}"),
            Shape::Struct { size, align } => {
                write!(f, "struct of {size} bytes, aligned to {align}")
            }
            Shape::Union { size, align } => write!(f, "union of {size} bytes, aligned to {align}"),
            Shape::Enum { size } => write!(f, "enum of {size} bytes"),
        }
    }
}

impl Display for Member {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Member::Field { ty, offset } => write!(f, "{ty} at {offset}"),
            Member::Enumerator { value } => write!(f, "{value}"),
        }
    }
}
