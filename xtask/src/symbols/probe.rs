//! Has the C compiler evaluate sizes, offsets, enumerators and array lengths.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;

use super::compiler::{Compiler, View};

/// The values of C expressions.
#[derive(Default)]
pub(super) struct Probe {
    values: RefCell<BTreeMap<String, i64>>,
}

impl Probe {
    /// Calls `build` twice: once to learn what it asks, and once with the answers, which come from
    /// a single program that starts with `includes`.
    pub(super) fn answer<T>(
        compiler: &Compiler,
        includes: &str,
        build: impl Fn(&Probe) -> Result<T>,
    ) -> Result<T> {
        let mut probe = Probe::default();
        build(&probe)?;

        let values = probe.values.get_mut();
        let mut program = format!("{includes}int main(void) {{ long long values[] = {{\n");
        for expression in values.keys() {
            writeln!(program, "(long long)({expression}),")?;
        }
        program += r#"};
            for (unsigned i = 0; i < sizeof values / sizeof *values; i++)
                __builtin_printf("%lld\n", values[i]);
        }"#;
        let answers = compiler.run(&program, View::Internal)?;
        for (value, answer) in values.values_mut().zip(answers.lines()) {
            *value = answer.parse()?;
        }
        build(&probe)
    }

    pub(super) fn signed(&self, expression: &str) -> i64 {
        *self.values.borrow_mut().entry(expression.to_owned()).or_default()
    }

    pub(super) fn unsigned(&self, expression: &str) -> u64 {
        self.signed(expression).cast_unsigned()
    }
}
