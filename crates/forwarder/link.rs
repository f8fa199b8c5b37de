//! The build script of each forwarder.

fn main() -> anyhow::Result<()> {
    cushim_expand::link().map(drop)
}
