//! check.

pub(crate) fn run() -> anyhow::Result<()> {
    anyhow::bail!("nothing to measure")
}
