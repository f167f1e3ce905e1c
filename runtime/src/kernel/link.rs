//! A kernel's IR, linked from the tables that the macros emit and from what rustc has inferred.

use std::ops::Range;
use std::rc::Rc;
use std::sync::{LazyLock, Mutex, OnceLock};

use gpu_pipeline_ir::tree::Tree;
use gpu_pipeline_ir::{self as ir, Filling, Function, LinkError, Op, Type};
use rustc_hash::FxHashMap;

use super::fault::{Cause, Fault, STATIC_SHARED_LIMIT, Site};
use super::lang::function::{Request, Want};
use super::launch::{Body, Code, Kernel};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock::lock;

/// A complete and valid kernel.
#[derive(Debug)]
pub(crate) struct Linked {
    pub ir: ir::Kernel,
    /// What each [`ir::Site`] stands for.
    pub sites: Vec<&'static Site>,
    /// Whether it has barriers or warp operations.
    pub is_collective: bool,
    pub has_fences: bool,
    pub uses_atomic_results: bool,
    /// For each parameter, its part of a launch's words.
    pub word_ranges: Vec<Range<usize>>,
    pointwise: OnceLock<Option<ir::Pointwise>>,
    /// For each parameter, whether it has an [`ir::Kernel::only_load`].
    only_loaded: OnceLock<Vec<bool>>,
}

impl Linked {
    pub fn words(&self) -> usize {
        self.word_ranges.last().map_or(0, |last| last.end)
    }

    pub fn pointwise(&self) -> Option<&ir::Pointwise> {
        self.pointwise.get_or_init(|| ir::Pointwise::new(&self.ir)).as_ref()
    }

    pub fn is_only_loaded(&self, parameter: usize) -> bool {
        let all =
            || (0..self.ir.parameters.len()).map(|n| self.ir.only_load(n).is_some()).collect();
        self.only_loaded.get_or_init(all)[parameter]
    }
}

impl Kernel {
    /// The IR of its Rust body. That of a foreign kernel is its twin's.
    pub(crate) fn linked(&'static self) -> Result<&'static Linked> {
        type Known = FxHashMap<usize, Result<&'static Linked>>;
        static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
        let address = std::ptr::from_ref(self).addr();
        if let Some(known) = lock(&KNOWN).get(&address) {
            return known.clone();
        }
        let body = match &self.code {
            Code::Generated(body) => Some(*body),
            Code::Foreign(foreign) => foreign.twin(self.name)?,
        };
        let linked = self.link(body.ok_or_else(|| self.refuse("it has no Rust body"))?);
        let mut known = lock(&KNOWN);
        known.entry(address).or_insert_with(|| linked.map(|it| &*Box::leak(it.into()))).clone()
    }

    fn link(&self, body: Body) -> Result<Linked> {
        let mut source = Source::default();
        body(Request(Want::Source(&mut source))).expect("describing a kernel does not run it");
        let Source { main, parameters, sites, unmarked_operator, .. } = source;
        let main = main.expect("a kernel describes its body");
        let parameters = parameters.into_iter().enumerate().map(|(n, (ty, access))| {
            let name = main.tree.parameter_name(n).unwrap_or("argument").into();
            ir::Parameter { name, ty, access }
        });
        let refuse =
            |why: &str| Error::new(ErrorKind::Kernel, format!("kernel `{}` {why}", self.name));
        let bug = |what: &str| {
            refuse(&format!("is mistranslated, which is a bug in gpu-pipeline: {what}"))
        };
        if let Some(operands) = unmarked_operator {
            return Err(refuse(&format!(
                "uses an operator on `{operands}` whose method lacks `#[gpu_fn]`; add that"
            )));
        }
        let ir =
            ir::link(&main, parameters.collect(), self.block).map_err(|error| match error {
                LinkError::IllTyped => bug("its types do not fit"),
                LinkError::BuiltinInOperator(site) => refuse(&format!(
                    "uses an operator at {} that calls a built-in; give that method another name",
                    sites[site.0 as usize]
                )),
                LinkError::TooLarge => refuse(&format!(
                    "has more than {} operations once its helpers are inlined; call them in loops",
                    ir::MOST_INSTRUCTIONS
                )),
            })?;
        ir.validate().map_err(|what| bug(&what))?;
        if ir.instructions.iter().any(|instruction| has_empty_array(&instruction.ty)) {
            return Err(refuse("uses an empty array; give it an element"));
        }
        check_shared_memory(&ir, &sites).map_err(|fault| fault.into_error(self.name))?;
        let is_collective = ir.any(&ir.body, &|it| matches!(it.op, Op::Barrier | Op::Warp(_)));
        let has_fences = ir.any(&ir.body, &|it| it.op == Op::Fence);
        let uses_atomic_results = ir.uses_atomic_results();
        let (word_ranges, (pointwise, only_loaded)) = (word_ranges(&ir), Default::default());
        Ok(Linked {
            ir,
            sites,
            is_collective,
            has_fences,
            uses_atomic_results,
            word_ranges,
            pointwise,
            only_loaded,
        })
    }
}

/// Each parameter starts a new word, and a buffer is an address and a length.
fn word_ranges(ir: &ir::Kernel) -> Vec<Range<usize>> {
    let mut end = 0;
    let ranges = ir.parameters.iter().map(|parameter| {
        let start = end;
        end += parameter.ty.layout().map_or(2, |(bytes, _)| bytes.div_ceil(8) as usize);
        start..end
    });
    ranges.collect()
}

/// C++ has none.
fn has_empty_array(ty: &Type) -> bool {
    match ty {
        Type::Array(_, Some(0)) => true,
        Type::Array(inner, _) | Type::Option(inner) | Type::Ref(inner) | Type::Slice(inner) => {
            has_empty_array(inner)
        }
        Type::Tuple(parts) => parts.iter().any(has_empty_array),
        Type::Struct(structure) => structure.fields.iter().any(|(_, ty)| has_empty_array(ty)),
        Type::Scalar(_) | Type::Unknown => false,
    }
}

fn check_shared_memory(ir: &ir::Kernel, sites: &[&'static Site]) -> Result<(), Fault> {
    let mut bytes = 0_u64;
    for shared in &ir.shared {
        let (size, align) = shared.ty.layout().expect("shared memory holds `Data`");
        bytes = bytes.next_multiple_of(align.into()) + size;
        if bytes > STATIC_SHARED_LIMIT as u64 {
            let (site, sizes) =
                (sites[shared.site.0 as usize], [bytes, STATIC_SHARED_LIMIT as u64]);
            return Err(Fault::new(site, Cause::SharedSize, sizes));
        }
    }
    Ok(())
}

/// Gathers a kernel's functions while they describe themselves.
#[derive(Debug, Default)]
pub struct Source {
    pub(super) parameters: Vec<(Type, Option<ir::Access>)>,
    pub(super) main: Option<Function>,
    /// The operands of an operator that is no `#[gpu_fn]`.
    pub(super) unmarked_operator: Option<&'static str>,
    sites: Vec<&'static Site>,
    /// The number of each function's first site, by its address.
    first_sites: FxHashMap<*const Site, ir::Site>,
    /// Each helper, by the address of the function that describes it.
    helpers: FxHashMap<usize, Rc<Function>>,
}

impl Source {
    /// The function that a macro wrote as `table`.
    pub fn function(
        &mut self,
        table: &[u8],
        sites: &'static [Site],
        holes: &[Filling],
    ) -> Function {
        let tree = Tree::from_table(table).expect("the macros are of this version");
        let mut first_site = ir::Site(self.sites.len() as u32);
        // An empty static may have the address of another.
        if !sites.is_empty() {
            first_site = *self.first_sites.entry(sites.as_ptr()).or_insert_with(|| {
                self.sites.extend(sites);
                first_site
            });
        }
        Function { tree, fillings: holes.to_vec(), first_site }
    }

    pub(super) fn helper(&mut self, describe: fn(&mut Self) -> Function) -> Rc<Function> {
        if let Some(known) = self.helpers.get(&(describe as usize)) {
            return known.clone();
        }
        let helper = Rc::new(describe(self));
        self.helpers.insert(describe as usize, helper.clone());
        helper
    }
}
