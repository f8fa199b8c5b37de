//! The routing decision: one pure function of the tables and of what a driver exports.

use cushim_version::ApiVersion;

use crate::{ADAPTERS, Adapter, Stream, Symbol};

/// The oldest driver that the adapters are written for. Older ones get what happens to work.
pub const OLDEST_DRIVER: ApiVersion = ApiVersion::new(11, 0);

/// Where a call goes. `A` is the adapter of the call's API.
#[derive(Debug, PartialEq, Eq)]
pub enum Route<A: 'static = Adapter> {
    /// To the driver's export of the same name.
    Native,
    /// Through older entry points.
    Adapted(&'static A),
    /// Nowhere: it returns `CUDA_ERROR_NOT_SUPPORTED` or `NVML_ERROR_FUNCTION_NOT_FOUND`.
    Unavailable,
}

/// The symbol of an API that has adapters.
pub trait Routable: Copy {
    type Adapter;

    fn adapter(self) -> Option<&'static Self::Adapter>;

    /// What `adapter`, which is this symbol's, cannot do without. All of it is older than this.
    fn needs(self, adapter: &'static Self::Adapter) -> impl Iterator<Item = Self>;
}

/// The route of `symbol` on a driver that exports what `has` accepts.
pub fn route<S: Routable>(symbol: S, has: &impl Fn(S) -> bool) -> Route<S::Adapter> {
    if has(symbol) {
        return Route::Native;
    }
    // An adapter needs only symbols that are older than its own, so this ends.
    let is_reachable = |needed| !matches!(route(needed, has), Route::Unavailable);
    match symbol.adapter() {
        Some(adapter) if symbol.needs(adapter).all(is_reachable) => Route::Adapted(adapter),
        _ => Route::Unavailable,
    }
}

/// The route of `symbol` on a driver that is not at hand, and is known only by its version.
pub fn route_on(symbol: Symbol, driver: ApiVersion) -> Route {
    route(symbol, &|symbol: Symbol| symbol.introduced() <= driver)
}

/// The oldest driver on which `symbol` is native or adapted.
pub fn oldest_driver(symbol: Symbol) -> ApiVersion {
    let works = |&driver: &ApiVersion| route_on(symbol, driver) != Route::Unavailable;
    Symbol::all().map(Symbol::introduced).filter(works).min().unwrap_or(symbol.introduced())
}

impl<A> Route<A> {
    pub fn name(self) -> &'static str {
        match self {
            Route::Native => "native",
            Route::Adapted(_) => "adapted",
            Route::Unavailable => "unavailable",
        }
    }
}

impl<A> Clone for Route<A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A> Copy for Route<A> {}

impl Routable for Symbol {
    type Adapter = Adapter;

    fn adapter(self) -> Option<&'static Adapter> {
        Adapter::of(self)
    }

    fn needs(self, adapter: &'static Adapter) -> impl Iterator<Item = Symbol> {
        adapter.needs(self.stream())
    }
}

impl Adapter {
    /// The adapter of `symbol`, which may be a per-thread one.
    pub fn of(symbol: Symbol) -> Option<&'static Adapter> {
        let legacy = symbol.in_mode(Stream::Legacy);
        ADAPTERS.iter().find(|adapter| adapter.symbol == legacy)
    }

    /// What it calls in that stream mode. Each may be adapted in its turn.
    pub fn needs(&self, stream: Stream) -> impl Iterator<Item = Symbol> + use<> {
        self.through.iter().map(move |symbol| symbol.in_mode(stream))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(driver: &[Symbol], symbol: Symbol) -> &'static str {
        route(symbol, &|symbol| driver.contains(&symbol)).name()
    }

    #[test]
    fn presence_decides() {
        let v4 = Symbol::cuCtxCreate_v4;
        assert_eq!(on(&[v4], v4), "native");
        assert_eq!(on(&[Symbol::cuCtxCreate_v3], v4), "adapted");
        assert_eq!(on(&[Symbol::cuCtxCreate_v2], v4), "adapted");
        assert_eq!(on(&[Symbol::cuCtxCreate], v4), "unavailable");
        assert_eq!(on(&[v4], Symbol::cuCtxCreate_v2), "unavailable");
    }

    #[test]
    fn adapters_need_only_older_symbols() {
        for adapter in ADAPTERS {
            for needed in adapter.through.iter() {
                assert!(needed.introduced() < adapter.symbol.introduced(), "{adapter:?}");
            }
        }
    }
}
