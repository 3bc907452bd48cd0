//! Runs one instruction with an effect for the lanes of one warp, by handing it to its family.

use std::sync::atomic;

use softwarp_ir::{Func, Inst, Intrinsic, Kernel, Op, Ordering, Scope};

use crate::lanes::fill_lanes;
use crate::{BlockState, Call, Fault, FaultKind, LaneMask, Lanes, Step, scalar};

impl BlockState {
    /// Runs a load, store, atomic operation, fence, intrinsic or probe, with every check. `args[i]` and `results[i]`
    /// belong to the instruction's operand and result `i`. The results of inactive lanes may be overwritten.
    #[inline]
    pub fn execute(
        &mut self,
        func: Func,
        inst: Inst,
        warp: u32,
        active: LaneMask,
        args: &[Lanes],
        results: &mut [Lanes],
    ) -> Result<Step, Fault> {
        if active == 0 {
            return Ok(Step::Done);
        }
        self.with_kernel(|block, kernel| {
            let function = &kernel.functions[func];
            let data = &function.insts[inst];
            let args = &args[..data.args.len()];
            let results = &mut results[..data.results.len()];
            if let Op::Probe(site) = data.op {
                match &mut block.observer {
                    Some(observer) => observer.probe(site, warp, active, args, results, &block.memory),
                    None => results.fill([0; _]),
                }
                return Ok(Step::Done);
            }
            block.dispatch(&Call { func, inst, function, data, warp, active, args }, results)
        })
    }

    fn dispatch(&mut self, call: &Call, results: &mut [Lanes]) -> Result<Step, Fault> {
        match &call.data.op {
            Op::Load(access) => self.load(call, access, results)?,
            Op::Store(access) => self.store(call, access)?,
            Op::Atomic(access, op) => self.atomic(call, access, *op, results)?,
            Op::Fence(ordering, scope) => self.fence(call, *ordering, *scope),
            Op::Intrinsic(intrinsic) => return self.intrinsic(call, intrinsic, results),
            op => return Err(self.call_fault(FaultKind::Unsupported(format!("{op:?} outside an engine")), call)),
        }
        Ok(Step::Done)
    }

    fn intrinsic(&mut self, call: &Call, intrinsic: &Intrinsic, results: &mut [Lanes]) -> Result<Step, Fault> {
        self.touched = true;
        self.observe(|observer| observer.intrinsic(call));
        match intrinsic {
            Intrinsic::Barrier { kind, .. } => self.barrier(call, *kind, results),
            Intrinsic::Warp(op) => Ok(self.meet(call, *op, results)),
            Intrinsic::ActiveMask => {
                fill_lanes(call.active, call.active.into(), &mut results[0]);
                Ok(Step::Done)
            }
            Intrinsic::System(op) => self.system(call, *op, results),
            Intrinsic::Scalar(op) => {
                scalar::execute(call, *op, &mut results[0]);
                Ok(Step::Done)
            }
            Intrinsic::Matrix(op) => self.matrix(call, op, results).map(|()| Step::Done),
            Intrinsic::Transfer(op) => self.transfer(call, *op, results).map(|()| Step::Done),
            Intrinsic::Texture(op) => self.texture(call, *op, results).map(|()| Step::Done),
        }
    }

    fn fence(&mut self, call: &Call, ordering: Ordering, scope: Scope) {
        if scope > Scope::Cluster {
            let total = ordering == Ordering::SequentiallyConsistent;
            atomic::fence(if total { atomic::Ordering::SeqCst } else { atomic::Ordering::AcqRel });
        }
        self.observe(|observer| observer.fence(call, ordering, scope));
    }

    /// A fault of the first lane of a call.
    #[cold]
    pub fn call_fault(&self, kind: FaultKind, call: &Call) -> Fault {
        self.fault(kind, call.warp, call.first_lane(), call.data.loc)
    }

    /// Lends the kernel beside the block, without counting a reference that all workers share.
    #[inline]
    pub(crate) fn with_kernel<R>(&mut self, body: impl FnOnce(&mut Self, &Kernel) -> R) -> R {
        let kernel: *const Kernel = &*self.launch().kernel;
        // SAFETY: the kernel is immutable, and the block keeps it alive until `bind` or `unbind`, which nothing that
        // executes an instruction calls.
        body(self, unsafe { &*kernel })
    }
}
