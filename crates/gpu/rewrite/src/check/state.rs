//! Sets up the state in which a block keeps its shadows and clocks, and tells the routines where its parts are.

use super::interface::{BlockStorage, MAX_RECORDS, Mistake, TwinPlan, Word};
use super::layout::{BlockLayout, FLAGS, StampFields, WINDOW_ALIGNMENT};
use super::order::{OWN_RANK, THREAD};
use super::{DYNAMIC, Writer};
use crate::Survey;
use crate::access::{Space, ThreadAccess};
use crate::body::Op;
use crate::text::emit;

/// The value of each `SETTING` in the routines.
pub(super) fn settings(survey: &Survey, plan: &TwinPlan) -> Vec<(&'static str, u32)> {
    let layout = BlockLayout::new(survey, plan);
    let fields = StampFields::new(survey, plan);
    vec![
        ("classes", Mistake::CLASSES),
        ("max_records", MAX_RECORDS as u32),
        ("threads", plan.threads),
        ("cluster_x", plan.cluster[0]),
        ("cluster_y", plan.cluster[1]),
        ("cluster_z", plan.cluster[2]),
        ("thread_shift", fields.thread),
        ("hash_shift", fields.hash),
        ("time_shift", fields.time),
        ("pending_shift", fields.pending),
        ("step_bits", fields.step_bits()),
        ("clocks", layout.clocks),
        ("known", layout.known),
        ("barriers", layout.barriers),
        ("barrier_count", layout.barrier_count),
        ("copy_progress", layout.progress[0]),
        ("bulk_progress", layout.progress[1]),
        ("product_progress", layout.progress[2]),
        ("cells", layout.cells),
        ("write_cells", layout.planes[0]),
        ("read_cells", layout.planes[1]),
        ("atomic_cells", layout.planes[2]),
        ("granule_shift", layout.race_granule.ilog2()),
        ("tags", layout.tags),
        ("state_bytes", layout.state_bytes),
        ("flag_count", if layout.has_flags(survey, plan) { FLAGS } else { 0 }),
        ("warp_barriers", u32::from(survey.features.has_warp_barriers)),
        ("near_fences", u32::from(layout.clocks != 0 && survey.features.has_block_fences)),
    ]
}

impl<'a> Writer<'_, 'a> {
    /// Sets `%sw_window` to the first shared address that has a shadow, and `%sw_block` to the block's part of a stamp.
    /// The state is at `%sw_base` in its own space, and at the generic address `%sw_state`.
    pub(super) fn start_state(&mut self) {
        let BlockLayout { before_dynamic, state, state_bytes, .. } = self.layout;
        emit!(self.text, ".reg .b32 %sw_window, %sw_thread; .reg .b64 %sw_block, %sw_base, %sw_state;");
        emit!(self.text, ".reg .b64 %sw_judged<2>; mov.u64 %sw_judged0, 0; mov.u64 %sw_judged1, 0;");
        self.flat_index("%sw_thread", "%tid", "%ntid");
        self.flat_index("%sw_c", "%ctaid", "%nctaid");
        emit!(self.text, "cvt.u64.u32 %sw_block, %sw_c; shl.b64 %sw_block, %sw_block, {};", self.fields.pending + 1);
        emit!(self.text, "mov.u32 %sw_a, {DYNAMIC}; sub.u32 %sw_window, %sw_a, {before_dynamic};");
        emit!(self.text, "and.b32 %sw_window, %sw_window, {};", !(WINDOW_ALIGNMENT - 1));
        if state_bytes == 0 {
            return emit!(self.text, "mov.u64 %sw_state, 0;");
        }
        if self.has_slot() {
            let words = [Word::Directory, Word::SlotCount, Word::Slots, Word::Flags];
            for (register, word) in ["%sw_x", "%sw_y", "%sw_z", "%sw_flag"].into_iter().zip(words) {
                self.load_word(register, word);
            }
            emit!(self.text, "call (%sw_state), softwarp_enter, (%sw_x, %sw_y, %sw_z, %sw_flag);");
            emit!(self.text, "cvta.to.global.u64 %sw_base, %sw_state;");
        } else {
            emit!(self.text, "mov.u64 %sw_base, {DYNAMIC}; add.u64 %sw_base, %sw_base, {state};");
            emit!(self.text, "cvta.shared.u64 %sw_state, %sw_base;");
        }
        emit!(self.text, "call softwarp_clear, (%sw_state, %sw_block);");
    }

    pub(super) fn has_slot(&self) -> bool {
        self.in_kernel() && self.layout.state_bytes != 0 && self.plan.storage == BlockStorage::Global
    }

    pub(super) fn state_space(&self) -> &'static str {
        if self.has_slot() { "global" } else { "shared" }
    }

    /// Goes before the end of a thread.
    pub(super) fn leave(&mut self) {
        if self.has_slot() {
            emit!(self.text, "call softwarp_leave, (%sw_state);");
        }
    }

    pub(super) fn may_be_remote(&self, access: &ThreadAccess) -> bool {
        let may_be_mapped = self.survey.features.maps_generic_addresses
            && access.space == Space::Generic
            && self.survey.origins.space(access) == Space::Shared;
        (access.is_remote || may_be_mapped) && self.plan.is_clustered()
    }

    /// Sets `%sw_rank` to the block that a shared access reaches, and `%sw_near` to the same place in the thread's own.
    pub(super) fn own_address(&mut self, op: &Op, access: &ThreadAccess) {
        if !self.may_be_remote(access) {
            op.emit_shared_address(self.text, access);
            return emit!(self.text, "mov.u32 %sw_rank, {OWN_RANK};");
        }
        emit!(self.text, "mov.u32 %sw_a, %cluster_ctarank;");
        if access.space == Space::Generic {
            op.emit_address(self.text, access, "%sw_x", 64);
            emit!(self.text, "getctarank.u64 %sw_rank, %sw_x; mapa.u64 %sw_x, %sw_x, %sw_a;");
            emit!(self.text, "cvta.to.shared.u64 %sw_x, %sw_x; cvt.u32.u64 %sw_near, %sw_x;");
        } else {
            op.emit_address(self.text, access, "%sw_near", 32);
            emit!(self.text, "getctarank.shared::cluster.u32 %sw_rank, %sw_near;");
            emit!(self.text, "mapa.shared::cluster.u32 %sw_near, %sw_near, %sw_a;");
        }
    }

    /// Has a routine test the bounds of an operand of `wgmma`, and stamp it.
    pub(super) fn product_operand(
        &mut self,
        site: u32,
        access: &ThreadAccess,
        rows: u32,
        transposed: bool,
        index: u32,
    ) {
        if self.in_kernel() {
            emit!(self.text, "mov.u32 %sw_a, {DYNAMIC}; add.u32 %sw_a, %sw_a, {};", self.plan.dynamic_shared);
            let operand = format!("{site}, {}, {rows}, {}", access.base, u32::from(transposed));
            let judged = format!("%sw_judged{index}");
            emit!(
                self.text,
                "call ({judged}), softwarp_product_operand, ({THREAD}, {operand}, %sw_window, %sw_a, %sw_groups2, {judged});"
            );
        }
    }

    fn flat_index(&mut self, target: &str, index: &str, size: &str) {
        emit!(self.text, "mov.u32 {target}, {index}.z;");
        for axis in ["y", "x"] {
            emit!(self.text, "mov.u32 %sw_a, {size}.{axis}; mov.u32 %sw_b, {index}.{axis};");
            emit!(self.text, "mad.lo.u32 {target}, {target}, %sw_a, %sw_b;");
        }
    }
}
