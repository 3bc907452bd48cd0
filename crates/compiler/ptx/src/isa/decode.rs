//! Finds the row of an instruction.

use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use super::dialect::{Dialect, Requirement};
use super::form::{Choice, Form};
use super::modifiers::{Modifiers, Proxy, Space, Type};
use super::operand::{self, Effect, Extent, OperandForm, OperandKind, Role};
use super::table;
use crate::ast::Instruction;

/// A row, with one choice of its modifiers and operands.
#[derive(Debug)]
pub struct Decoded {
    pub form: &'static Form,
    pub modifiers: Modifiers,
    pub operands: Vec<OperandForm>,
    /// What is wrong with the modifiers, if no row admits them and this one only comes nearest.
    pub mismatch: Option<String>,
    /// Those of its modifiers that require more than the row does.
    demands: Vec<&'static Choice>,
}

/// An instruction's dealings with memory through one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// The index of the operand.
    pub operand: usize,
    pub effect: Effect,
    pub space: Space,
    pub extent: Extent,
    pub proxy: Proxy,
}

type Candidates = Arc<[Arc<Decoded>]>;

/// By their spelling. A large program has a few hundred.
static KNOWN: LazyLock<RwLock<FxHashMap<String, Candidates>>> = LazyLock::new(RwLock::default);

/// The form of an instruction, or `None` if PTX has no instruction of that name. Where several rows admit it, one that
/// the dialect has is preferred. The types of the operands are not looked at.
pub fn decode(instruction: &Instruction, dialect: Dialect) -> Option<Arc<Decoded>> {
    let candidates = candidates(instruction.opcode, &instruction.modifiers);
    let rank = |decoded: &&Arc<Decoded>| {
        let has_count = decoded.operands.len() == instruction.operands.len();
        let resembles = decoded.operands.iter().zip(&instruction.operands).all(|(form, given)| form.resembles(given));
        (!has_count, !resembles, !decoded.exists_in(dialect))
    };
    candidates.iter().min_by_key(rank).cloned()
}

/// Every reading of a mnemonic: those that admit its modifiers, or else those of the nearest row.
pub fn candidates(opcode: &str, modifiers: &[&str]) -> Candidates {
    let spelling = modifiers.iter().fold(opcode.to_owned(), |spelling, modifier| spelling + "." + modifier);
    if let Some(known) = KNOWN.read().unwrap_or_else(PoisonError::into_inner).get(&spelling) {
        return known.clone();
    }
    let (rows, modifiers) = table::named(opcode, modifiers);
    let mut fits: Vec<Fit> = rows.into_iter().map(|form| Fit::new(form, modifiers)).collect();
    let distance = fits.iter().map(Fit::distance).min();
    fits.retain(|fit| Some(fit.distance()) == distance);
    if distance != Some(0) {
        return fits.first().into_iter().flat_map(Fit::readings).collect();
    }
    let candidates: Candidates = fits.iter().flat_map(Fit::readings).collect();
    KNOWN.write().unwrap_or_else(PoisonError::into_inner).insert(spelling, candidates.clone());
    candidates
}

impl Decoded {
    fn requirements(&self) -> impl Iterator<Item = &'static Requirement> {
        self.demands.iter().map(|choice| &choice.requirement).chain([&self.form.requirement])
    }

    pub fn exists_in(&self, dialect: Dialect) -> bool {
        self.requirements().all(|requirement| requirement.is_met(dialect))
            && !self.form.removal.as_ref().is_some_and(|removal| removal.is_met(dialect))
    }

    /// Why a module of this dialect cannot have it.
    pub fn absence(&self, dialect: Dialect) -> Option<String> {
        if let Some(complaint) = self.form.requirement.complaint(dialect) {
            return Some(format!("it {complaint}"));
        }
        let of_modifier =
            |choice: &&Choice| Some(format!(".{} {}", choice.modifier, choice.requirement.complaint(dialect)?));
        self.demands.iter().find_map(of_modifier).or_else(|| {
            self.form.removal.as_ref().filter(|removal| removal.is_met(dialect))?;
            Some("this form has been removed; use the one with .sync, and with .aligned if there is one".to_owned())
        })
    }

    /// Whether it came after the architecture that the engines implement.
    pub fn is_too_new(&self) -> bool {
        !self.requirements().all(|requirement| requirement.is_met(Dialect::implemented()))
    }

    /// Whether the engines can run it.
    pub fn is_supported(&self) -> bool {
        !self.form.is_unsupported && (self.form.is_supported_anyway || !self.is_too_new())
    }

    /// The type of what it computes or moves, or of the source if it converts.
    pub fn element_type(&self) -> Option<Type> {
        self.modifiers.types.last().copied()
    }

    /// How many operands it writes. They come first.
    pub fn result_count(&self) -> usize {
        self.operands.iter().take_while(|operand| operand.role != Role::Source).count()
    }

    /// Its dealings with memory, in the order of the operands.
    pub fn accesses(&self) -> impl Iterator<Item = Access> {
        self.operands.iter().enumerate().filter_map(|(operand, form)| match &form.kind {
            OperandKind::Address(address) => {
                let proxy = match address.effect {
                    Effect::Texture => Proxy::Texture,
                    Effect::Surface => Proxy::Surface,
                    Effect::Read if self.modifiers.has("nc") => Proxy::Texture,
                    Effect::Read | Effect::Write | Effect::Update if self.form.is_bulk => Proxy::Async,
                    _ => Proxy::Generic,
                };
                Some(Access { operand, effect: address.effect, space: address.space, extent: address.extent, proxy })
            }
            OperandKind::Descriptor => Some(Access {
                operand,
                effect: Effect::Read,
                space: Space::Shared,
                extent: Extent::Irregular,
                proxy: Proxy::Async,
            }),
            _ => None,
        })
    }

    /// A thread's share of the multiplications and additions of a matrix product. Sparse ones count as dense.
    pub fn matrix_operations(&self) -> Option<u32> {
        let [m, n, k] = self.modifiers.shape?;
        Some(2 * m * n * k * self.form.products / self.form.threads)
    }
}

/// An instruction's modifiers, laid into the slots of one row.
struct Fit<'a> {
    form: &'static Form,
    /// For each slot.
    chosen: Vec<Option<&'static Choice>>,
    /// The modifiers that found no slot.
    strays: Vec<&'a str>,
    modifiers: Modifiers,
}

impl<'a> Fit<'a> {
    fn new(form: &'static Form, modifiers: &[&'a str]) -> Self {
        let mut chosen = vec![None; form.slots.len()];
        let mut strays = Vec::new();
        // For each kind of modifier whose order matters, the first slot that the next one may take.
        let mut cursors = [0; 3];
        for &modifier in modifiers {
            let kind = ordered_kind(modifier);
            let place = (kind.map_or(0, |kind| cursors[kind])..chosen.len()).find_map(|index| {
                let choice = form.slots[index].choices.iter().find(|choice| choice.modifier == modifier)?;
                chosen[index].is_none().then_some((index, choice))
            });
            let Some((index, choice)) = place else {
                strays.push(modifier);
                continue;
            };
            chosen[index] = Some(choice);
            if let Some(kind) = kind {
                cursors[kind] = index + 1;
            }
        }
        let modifiers = Modifiers::new(chosen.iter().flatten().map(|choice| choice.modifier).collect());
        Self { form, chosen, strays, modifiers }
    }

    /// The slots that must be filled and are not.
    fn gaps(&self) -> impl Iterator<Item = &'static [Choice]> {
        let empty =
            self.form.slots.iter().zip(&self.chosen).filter(|(slot, chosen)| !slot.is_optional && chosen.is_none());
        empty.map(|(slot, _)| &slot.choices[..])
    }

    /// The bits of its vector, if the row does not allow that many.
    fn wrong_width(&self) -> Option<u32> {
        let bits = self.modifiers.lanes * self.modifiers.types.last()?.bits;
        (!self.form.vector_bits.as_ref()?.contains(&bits)).then_some(bits)
    }

    /// 0 if the row admits the modifiers. A wrong type counts most, since types set most rows apart.
    fn distance(&self) -> usize {
        let strays: usize = self.strays.iter().map(|stray| if Type::named(stray).is_some() { 5 } else { 3 }).sum();
        strays + 2 * self.gaps().count() + 4 * usize::from(self.wrong_width().is_some())
    }

    fn mismatch(&self) -> Option<String> {
        const MOST_LISTED: usize = 12;
        let wanted = self.gaps().next().map(|choices| {
            let names: Vec<_> =
                choices.iter().take(MOST_LISTED).map(|choice| format!(".{}", choice.modifier)).collect();
            let more = if choices.len() > MOST_LISTED { " ..." } else { "" };
            format!("{}{}{more}", if names.len() > 1 { "one of " } else { "" }, names.join(" "))
        });
        match (self.strays.first(), wanted) {
            (Some(stray), Some(wanted)) => Some(format!(".{stray} is not legal here; expected {wanted}")),
            (Some(stray), None) => Some(format!(".{stray} is not legal here")),
            (None, Some(wanted)) => Some(format!("a modifier is missing; expected {wanted}")),
            (None, None) => self.wrong_width().map(|bits| format!("its vector cannot have {bits} bits")),
        }
    }

    fn readings(&self) -> impl Iterator<Item = Arc<Decoded>> {
        operand::lists(self.form, &self.modifiers).into_iter().map(|operands| {
            let demands = self.chosen.iter().flatten().filter(|choice| choice.requirement != Requirement::default());
            Arc::new(Decoded {
                form: self.form,
                modifiers: self.modifiers.clone(),
                operands,
                mismatch: self.mismatch(),
                demands: demands.copied().collect(),
            })
        })
    }
}

/// Types, state spaces and layouts each mean something by their order.
fn ordered_kind(modifier: &str) -> Option<usize> {
    let kinds = [Type::named(modifier).is_some(), Space::named(modifier).is_some(), matches!(modifier, "row" | "col")];
    kinds.iter().position(|&is_kind| is_kind)
}
