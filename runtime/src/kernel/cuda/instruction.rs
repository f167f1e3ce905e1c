//! The C++ for single instructions.

use gpu_pipeline_ir::{Builtin, Cause, Conversion, Instruction, Math, Op, Type, Value, Warp};

use super::statement::Printer;
use super::types::{identifier, member};

/// How an instruction is written.
enum Spelling {
    /// An expression that is repeated at each use.
    Inline(String),
    /// An expression that is evaluated here, into a variable.
    Computed(String),
    /// A statement, which gives `()`.
    Statement(String),
}

impl Printer<'_> {
    pub fn instruction(&mut self, value: Value) {
        let instruction = &self.kernel[value];
        self.names[value.0 as usize] = match self.spell(value, instruction) {
            Spelling::Inline(expression) => expression,
            Spelling::Computed(expression) => {
                let ty = self.declarations.ty(&instruction.ty);
                self.line(format!("{ty} v{} = {expression};", value.0));
                format!("v{}", value.0)
            }
            Spelling::Statement(statement) => {
                self.line(statement);
                "Unit{}".into()
            }
        };
    }

    fn spell(&mut self, value: Value, instruction: &Instruction) -> Spelling {
        use Spelling::{Computed, Inline, Statement};
        let Instruction { op, operands, ty, site } = instruction;
        let names: Vec<String> =
            operands.iter().map(|&operand| self.name(operand).into()).collect();
        let (all, first) = (names.join(", "), names.first().map_or("", String::as_str));
        let first_type = operands.first().map_or(ty, |&operand| &self.kernel[operand].ty);
        let site = site.map(|site| site.0);
        let target = ty.target().unwrap_or(ty);
        match op {
            Op::Constant(constant) if ty.scalar().is_some() || *ty == Type::unit() => {
                Inline(self.declarations.constant(ty, constant))
            }
            Op::Constant(constant) => Computed(self.declarations.constant(ty, constant)),
            Op::Parameter(n) => Inline(super::parameter_name(self.kernel, *n)),
            Op::Position(position, axis) => {
                let function = Builtin::Position(*position, axis.map(|_| 3)).function();
                let part = axis.map_or(String::new(), |axis| format!(".m_{}", axis as usize));
                Computed(format!("{function}(cx){part}"))
            }
            Op::Math(math) => Computed(match comparison(*math) {
                Some(symbol) => format!("{first} {symbol} {}", names[1]),
                None if *math == Math::Ne => format!("!({first} == {})", names[1]),
                None if math.signature().faults => return self.fallible(value, *math, &all, site),
                None => format!("{}({all})", math.name()),
            }),
            Op::Convert(conversion) => Computed(format!(
                "{}<{}>({first})",
                converter(*conversion),
                self.declarations.ty(ty)
            )),
            Op::Select => Computed(format!("{first} ? {} : {}", names[1], names[2])),
            Op::Build => Computed(self.declarations.aggregate(ty, &names)),
            // Inline, so that a variable's array is filled in place and not copied.
            Op::Repeat => Inline(format!("repeat<{}>({first})", self.declarations.ty(ty))),
            Op::Part(n) => Computed(format!("{first}.{}", member(first_type, *n))),
            Op::Variable(hint) => {
                let (ty, name) =
                    (self.declarations.ty(target), format!("{}_{}", identifier(hint), value.0));
                self.line(format!("{ty} {name} = {first};"));
                Inline(format!("(&{name})"))
            }
            Op::Shared(n) => Inline(format!("(&shared{n})")),
            Op::DynamicShared => {
                Computed(format!("block_dynamic_shared<{}>()", self.declarations.ty(target)))
            }
            Op::Table(constant) => Inline(self.declarations.table(target, constant)),
            Op::Field(n) => {
                Computed(format!("&{first}->{}", member(first_type.target().unwrap_or(ty), *n)))
            }
            Op::AsSlice => Computed(format!("slice({first})")),
            Op::Len => Inline(format!("{first}.length")),
            Op::Element => Computed(format!("{first}.items + {}", names[1])),
            Op::Subslice => Computed(format!("subslice({all})")),
            Op::Load => Computed(pointee(first)),
            Op::Store => Statement(format!("{} = {};", pointee(first), names[1])),
            Op::Atomic(_) if self.counter == Some(value) => {
                Computed(format!("add_to_counter({all})"))
            }
            Op::Atomic(atomic) => {
                Computed(format!("{}({all})", Builtin::Atomic(*atomic).function()))
            }
            Op::Fence => Statement("atomic_fence();".into()),
            Op::Barrier => Statement("block_sync();".into()),
            Op::Warp(warp) => {
                if let Some(site) = site {
                    let size = "block_size(cx)";
                    self.line(format!("if ({size} % 32) FAIL({site}, PARTIAL_WARP, {size})"));
                }
                // CUDA promises an order of memory only for `__syncwarp`.
                if self.lanes_share_memory && *warp != Warp::Sync {
                    self.line("warp_sync();");
                }
                Computed(format!("{}({all})", Builtin::Warp(*warp).function()))
            }
            Op::Check(cause) => {
                let (site, cause) = (site.expect("a check has a site"), cause_name(*cause));
                let details: String = names[1..].iter().map(|name| format!(", {name}")).collect();
                Statement(format!("if (!{first}) FAIL({site}, {cause}{details})"))
            }
            Op::Print(pieces) => {
                let types = operands.iter().filter_map(|&operand| self.kernel[operand].ty.scalar());
                Statement(super::format::printf(pieces, types.zip(names)))
            }
            Op::Counter | Op::Unseen(_) | Op::Opaque | Op::Call => {
                unreachable!("a valid kernel runs no {op:?}")
            }
        }
    }

    /// Arithmetic whose function can set a cause. It has no site where it cannot, as on floats.
    fn fallible(
        &mut self,
        value: Value,
        math: Math,
        operands: &str,
        site: Option<u32>,
    ) -> Spelling {
        let (n, ty) = (value.0, self.declarations.ty(&self.kernel[value].ty));
        self.line(format!("Cause cause{n} = NO_FAULT;"));
        self.line(format!("{ty} v{n} = {}({operands}, cause{n});", math.name()));
        if let Some(site) = site {
            self.line(format!("if (cause{n}) FAIL({site}, cause{n})"));
        }
        Spelling::Inline(format!("v{n}"))
    }
}

/// What a pointer points to. For a variable's address, that is the variable.
fn pointee(pointer: &str) -> String {
    let variable = pointer.strip_prefix("(&").and_then(|rest| rest.strip_suffix(')'));
    variable.map_or_else(|| format!("*{pointer}"), String::from)
}

/// Arrays, tuples and options have `==` alone.
fn comparison(math: Math) -> Option<&'static str> {
    Some(match math {
        Math::Eq => "==",
        Math::Lt => "<",
        Math::Le => "<=",
        Math::Gt => ">",
        Math::Ge => ">=",
        _ => return None,
    })
}

fn converter(conversion: Conversion) -> &'static str {
    match conversion {
        Conversion::Cast => "cast",
        Conversion::TryFrom => "try_from",
        Conversion::FromBits => "from_bits",
        Conversion::FromLeBytes => "from_le_bytes",
        Conversion::FromBeBytes => "from_be_bytes",
    }
}

fn cause_name(cause: Cause) -> &'static str {
    match cause {
        Cause::Index => "INDEX",
        Cause::RangeEnd => "RANGE_END",
        Cause::RangeOrder => "RANGE_ORDER",
        Cause::ZeroStep => "ZERO_STEP",
        Cause::UnwrappedNone => "UNWRAPPED_NONE",
        Cause::Panic => "PANIC",
    }
}
