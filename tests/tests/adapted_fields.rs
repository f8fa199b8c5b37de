//! No field of a struct that an adapter takes apart is lost: each is passed on, or checked.
//!
//! Every field that the newest table has is changed in turn. Either the result must change, or what
//! the driver is given.

use std::collections::BTreeSet;

use cushim_abi::{ADAPTERS, Adapter, Symbol};
use cushim_tables::{Definition, Field, Table};
use cushim_tests::{Cc, Finish, Simulated, command, params, shim};

/// A call that succeeds, and the struct in it whose fields are changed.
struct Case {
    symbol: Symbol,
    /// Declares `it`.
    setup: String,
    /// `it`, or a member of it.
    subject: String,
    ty: String,
    arguments: &'static str,
}

/// The fields that may make no difference, each with the reason.
const IDLE: &[(&str, &str)] = &[
    ("CUDA_GRAPH_INSTANTIATE_PARAMS.hErrNode_out", "an output"),
    ("CUDA_GRAPH_INSTANTIATE_PARAMS.result_out", "an output"),
    ("CUDA_KERNEL_NODE_PARAMS_v2.ctx", "the driver ignores it beside `func`"),
    ("CUDA_KERNEL_NODE_PARAMS_v2.kern", "the driver ignores it beside `func`"),
    ("CUlaunchAttribute.pad", "padding"),
    ("CUmemcpyAttributes.dstLocHint", "a hint"),
    ("CUmemcpyAttributes.flags", "its one flag is a hint"),
    ("CUmemcpyAttributes.srcLocHint", "a hint"),
];

/// These refuse every struct, or only write one.
const READS_NONE: [Symbol; 6] = [
    Symbol::cuCtxCreate_v3,
    Symbol::cuGraphExecUpdate_v2,
    Symbol::cuGraphGetEdges_v2,
    Symbol::cuGraphKernelNodeGetParams_v2,
    Symbol::cuGraphNodeGetDependencies_v2,
    Symbol::cuGraphNodeGetDependentNodes_v2,
];

/// The members of `CUgraphNodeParams` that are adapted, and their types of node.
const NODES: &str = "kernel:KERNEL memcpy:MEMCPY memset:MEMSET host:HOST graph:GRAPH \
    eventWait:WAIT_EVENT eventRecord:EVENT_RECORD extSemSignal:EXT_SEMAS_SIGNAL \
    extSemWait:EXT_SEMAS_WAIT alloc:MEM_ALLOC free:MEM_FREE memOp:BATCH_MEM_OP";

fn cases(table: &Table) -> Vec<Case> {
    use Symbol as S;
    let case = |symbol, ty: &str, value: &str, arguments| Case {
        symbol,
        setup: format!("{ty} it = {value};"),
        subject: "it".into(),
        ty: ty.into(),
        arguments,
    };
    let edge = |symbol, arguments| case(symbol, "CUgraphEdgeData", "{0}", arguments);
    let kernel =
        |symbol, arguments| case(symbol, "CUDA_KERNEL_NODE_PARAMS_v2", "{H(f0)}", arguments);
    let place = |symbol, arguments| case(symbol, "CUmemLocation", "AT(DEVICE, 1)", arguments);
    let mut cases = vec![
        case(S::cuCtxCreate_v4, "CUctxCreateParams", "{0}", "&(CUcontext){0}, &it, 0, 0"),
        case(
            S::cuLaunchKernelEx,
            "CUlaunchConfig",
            "{.attrs = &(CUlaunchAttribute){2, .value.cooperative = 1}, .numAttrs = 1}",
            "&it, 0, 0, 0",
        ),
        case(
            S::cuLaunchKernelEx,
            "CUlaunchAttribute",
            "{CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1}",
            "&(CUlaunchConfig){.attrs = &it, .numAttrs = 1}, 0, 0, 0",
        ),
        case(
            S::cuGraphInstantiateWithParams,
            "CUDA_GRAPH_INSTANTIATE_PARAMS",
            "{2}",
            "&(CUgraphExec){0}, 0, &it",
        ),
        case(
            S::cuMemcpyBatchAsync,
            "CUmemcpyAttributes",
            "{1}",
            "one, one, (size_t[]){1}, 1, &it, (size_t[]){0}, 1, 0, H(51)",
        ),
        edge(S::cuGraphAddDependencies_v2, "0, 0, 0, &it, 1"),
        edge(S::cuGraphRemoveDependencies_v2, "0, 0, 0, &it, 1"),
        edge(S::cuStreamUpdateCaptureDependencies_v2, "0, 0, &it, 1, 0"),
        edge(S::cuGraphAddNode_v2, "0, 0, 0, &it, 1, 0"),
        kernel(S::cuGraphAddKernelNode_v2, "0, 0, 0, 0, &it"),
        kernel(S::cuGraphKernelNodeSetParams_v2, "0, &it"),
        kernel(S::cuGraphExecKernelNodeSetParams_v2, "0, 0, &it"),
        place(S::cuMemAdvise_v2, "1, 1, CU_MEM_ADVISE_SET_ACCESSED_BY, it"),
        place(S::cuMemPrefetchAsync_v2, "1, 1, it, 0, 0"),
        place(S::cuMemGetDefaultMemPool, "0, &it, 1"),
        place(S::cuMemGetMemPool, "0, &it, 1"),
        place(S::cuMemSetMemPool, "&it, 1, 0"),
    ];
    let members = &fields(table, "CUgraphNodeParams").iter().find(|field| field.name.is_none());
    for (member, kind) in NODES.split(' ').map(|node| node.split_once(':').unwrap()) {
        let mut all = members.unwrap().fields.iter();
        let ty = &all.find(|field| field.name.as_deref() == Some(member)).unwrap().ty;
        for (symbol, arguments, refused) in [
            (S::cuGraphAddNode, "0, 0, 0, 0, &it", ""),
            (S::cuGraphNodeSetParams, "0, &it", "memcpy memset graph alloc free"),
            (S::cuGraphExecNodeSetParams, "0, 0, &it", "alloc free"),
        ] {
            if !refused.split(' ').any(|other| other == member) {
                let setup = format!(
                    "CUgraphNodeParams it; memset(&it, 0, sizeof it); it.type = CU_GRAPH_NODE_TYPE_{kind};"
                );
                cases.push(Case {
                    symbol,
                    setup,
                    subject: format!("it.{member}"),
                    ty: ty.clone(),
                    arguments,
                });
            }
        }
    }
    cases
}

/// The fields of the struct that `ty` is or points to. None for any other type.
fn fields<'a>(table: &'a Table, ty: &str) -> &'a [Field] {
    let ty = ty.trim_start_matches("const ");
    match table.resolve(ty.strip_suffix('*').unwrap_or(ty).trim()) {
        Some(Definition::Struct(layout)) => &layout.fields,
        _ => &[],
    }
}

/// Makes the driver print each struct that it is given a pointer to.
fn printing_hooks(table: &Table, symbol: Symbol) -> String {
    let hook = |called: Symbol| {
        let params = params(called);
        let structs =
            params.iter().filter(|(ty, _)| ty.ends_with('*') && !fields(table, ty).is_empty());
        let prints: String =
            structs.map(|(_, name)| format!("dump({name}, sizeof *{name});")).collect();
        let declared: Vec<_> =
            params.iter().map(|(ty, name)| cushim_tables::declare(ty, name)).collect();
        format!("ON({called})({}) {{ {prints} return 0; }}\n", declared.join(", "))
    };
    Adapter::of(symbol).unwrap().calls().map(hook).collect()
}

fn idle_fields(table: &Table, case: &Case) -> Vec<String> {
    let Case { symbol, setup, subject, ty, arguments } = case;
    // An anonymous union goes by its first member.
    let name = |field: &Field| field.name.clone().or_else(|| field.fields[0].name.clone()).unwrap();
    let names: Vec<_> = fields(table, ty).iter().map(name).collect();
    let changes =
        names.iter().map(|name| format!("change(&{subject}.{name}, sizeof {subject}.{name});"));
    let call =
        |change| format!("{{ {setup} {change} printf(\"= %d;\", {symbol}({arguments})); }}\n");
    let calls: String = [String::new()].into_iter().chain(changes).map(call).collect();
    let source = format!(
        r#"#include "adapters.h"
        CUdeviceptr one[] = {{1}};
        void dump(const void *bytes, size_t size) {{
            for (size_t i = 0; bytes > (void *)0xffff && i < size; i++) printf("%02x", ((char *)bytes)[i]);
        }}
        void change(void *bytes, size_t size) {{
            static const char zeros[1024];
            if (memcmp(bytes, zeros, size)) memset(bytes, 0, size); else *(char *)bytes = 1;
        }}
        {}
        int main(void) {{ {calls} }}"#,
        printing_hooks(table, *symbol)
    );
    let output = command(&Cc::source(source).link(shim()).program())
        .env("CUDA_SHIM_DRIVER", driver())
        .env("CUDA_SHIM_MAX_DRIVER", just_before(*symbol))
        .env("SIMULATED_RECORD", "calls")
        .succeed();
    let mut runs = output.split_terminator(';');
    let unchanged = runs.next().unwrap();
    assert!(unchanged.ends_with("= 0"), "{symbol} with {setup}: {unchanged}");
    let idle = names.iter().zip(runs).filter(|(_, run)| *run == unchanged);
    idle.map(|(name, _)| format!("{ty}.{name}")).collect()
}

fn driver() -> &'static std::path::Path {
    static DRIVER: std::sync::LazyLock<std::path::PathBuf> =
        std::sync::LazyLock::new(|| Simulated::newest().build());
    &DRIVER
}

fn just_before(symbol: Symbol) -> String {
    let older =
        Symbol::all().map(Symbol::introduced).filter(|&version| version < symbol.introduced());
    older.max().unwrap().to_string()
}

#[test]
fn each_field_makes_a_difference() {
    let table = cushim_tables::newest().unwrap();
    let cases = cases(&table);
    let idle: BTreeSet<_> = cases.iter().flat_map(|case| idle_fields(&table, case)).collect();
    assert_eq!(idle, IDLE.iter().map(|(field, _)| field.to_string()).collect());
}

#[test]
fn each_struct_that_is_not_passed_on_whole_has_a_case() {
    let table = cushim_tables::newest().unwrap();
    let cases = cases(&table);
    let structs = |symbol| -> Vec<_> {
        let all = params(symbol).into_iter().map(|(ty, _)| fields(&table, &ty));
        all.filter(|fields| !fields.is_empty()).map(<[Field]>::as_ptr).collect()
    };
    for adapter in ADAPTERS.iter().filter(|adapter| !READS_NONE.contains(&adapter.symbol)) {
        let passed_on: Vec<_> = adapter.calls().flat_map(structs).collect();
        let is_whole = structs(adapter.symbol).iter().all(|taken| passed_on.contains(taken));
        assert!(is_whole || cases.iter().any(|case| case.symbol == adapter.symbol), "{adapter:?}");
    }
}
