//! The functions of cuBLAS that the CPU device lacks. Most are for complex numbers.

use super::status::{Result, unsupported};
use crate::export::Export;

fn refuse(name: &str) -> Result<()> {
    Err(unsupported(name))
}

pub const EXPORTS: &[Export] = refused! {
    Library;
    cublasCaxpy_v2, cublasCcopy_v2, cublasCdgmm, cublasCdotc_v2, cublasCdotu_v2, cublasCgbmv_v2, cublasCgeam,
    cublasCgelsBatched, cublasCgemm3m, cublasCgemm3mBatched, cublasCgemm3mEx, cublasCgemm3mStridedBatched,
    cublasCgemmBatched, cublasCgemmEx, cublasCgemmStridedBatched, cublasCgemm_v2, cublasCgemvBatched,
    cublasCgemvStridedBatched, cublasCgemv_v2, cublasCgeqrfBatched, cublasCgerc_v2, cublasCgeru_v2, cublasCgetrfBatched,
    cublasCgetriBatched, cublasCgetrsBatched, cublasChbmv_v2, cublasChemm_v2, cublasChemv_v2, cublasCher2_v2,
    cublasCher2k_v2, cublasCher_v2, cublasCherk3mEx, cublasCherkEx, cublasCherk_v2, cublasCherkx, cublasChpmv_v2,
    cublasChpr2_v2, cublasChpr_v2, cublasCmatinvBatched, cublasCrot_v2, cublasCrotg_v2, cublasCscal_v2, cublasCsrot_v2,
    cublasCsscal_v2, cublasCswap_v2, cublasCsymm_v2, cublasCsymv_v2, cublasCsyr2_v2, cublasCsyr2k_v2, cublasCsyr_v2,
    cublasCsyrk3mEx, cublasCsyrkEx, cublasCsyrk_v2, cublasCsyrkx, cublasCtbmv_v2, cublasCtbsv_v2, cublasCtpmv_v2,
    cublasCtpsv_v2, cublasCtpttr, cublasCtrmm_v2, cublasCtrmv_v2, cublasCtrsmBatched, cublasCtrsm_v2, cublasCtrsv_v2,
    cublasCtrttp, cublasDgelsBatched, cublasDgemmGroupedBatched, cublasDgeqrfBatched, cublasDotcEx, cublasDzasum_v2,
    cublasDznrm2_v2, cublasGemmGroupedBatchedEx, cublasGetEmulationSpecialValuesSupport, cublasGetEmulationStrategy,
    cublasGetFixedPointEmulationMantissaBitCountPointer, cublasGetFixedPointEmulationMantissaBitOffset,
    cublasGetFixedPointEmulationMantissaControl, cublasGetFixedPointEmulationMaxMantissaBitCount,
    cublasGetLoggerCallback, cublasHSHgemvBatched, cublasHSHgemvStridedBatched, cublasHSSgemvBatched,
    cublasHSSgemvStridedBatched, cublasIcamax_v2, cublasIcamin_v2, cublasIzamax_v2, cublasIzamin_v2,
    cublasLtDisableCpuInstructionsSetMask, cublasLtEmulationDescCreate, cublasLtEmulationDescDestroy,
    cublasLtEmulationDescGetAttribute, cublasLtEmulationDescInit_internal, cublasLtEmulationDescSetAttribute,
    cublasLtHeuristicsCacheGetCapacity, cublasLtHeuristicsCacheSetCapacity, cublasLtLoggerForceDisable,
    cublasLtLoggerOpenFile, cublasLtLoggerSetCallback, cublasLtLoggerSetFile, cublasLtLoggerSetLevel,
    cublasLtLoggerSetMask, cublasLtMatmulAlgoCapGetAttribute, cublasLtMatmulAlgoConfigGetAttribute,
    cublasLtMatmulAlgoConfigSetAttribute, cublasLtMatmulAlgoGetIds, cublasLtMatmulAlgoInit,
    cublasLtMatmulDescInit_internal, cublasLtMatmulPreferenceInit_internal, cublasLtMatrixLayoutInit_internal,
    cublasLtMatrixTransform, cublasLtMatrixTransformDescCreate, cublasLtMatrixTransformDescDestroy,
    cublasLtMatrixTransformDescGetAttribute, cublasLtMatrixTransformDescInit_internal,
    cublasLtMatrixTransformDescSetAttribute, cublasRotgEx, cublasRotmEx, cublasRotmgEx, cublasScasum_v2,
    cublasScnrm2_v2, cublasSetEmulationSpecialValuesSupport, cublasSetEmulationStrategy,
    cublasSetFixedPointEmulationMantissaBitCountPointer, cublasSetFixedPointEmulationMantissaBitOffset,
    cublasSetFixedPointEmulationMantissaControl, cublasSetFixedPointEmulationMaxMantissaBitCount,
    cublasSetLoggerCallback, cublasSgelsBatched, cublasSgemmGroupedBatched, cublasSgeqrfBatched, cublasTSSgemvBatched,
    cublasTSSgemvStridedBatched, cublasTSTgemvBatched, cublasTSTgemvStridedBatched, cublasUint8gemmBias, cublasXerbla,
    cublasXtCgemm, cublasXtChemm, cublasXtCher2k, cublasXtCherk, cublasXtCherkx, cublasXtCspmm, cublasXtCsymm,
    cublasXtCsyr2k, cublasXtCsyrk, cublasXtCsyrkx, cublasXtCtrmm, cublasXtCtrsm, cublasXtDspmm, cublasXtDsymm,
    cublasXtDsyr2k, cublasXtDsyrk, cublasXtDsyrkx, cublasXtDtrmm, cublasXtDtrsm, cublasXtGetBlockDim,
    cublasXtGetNumBoards, cublasXtGetPinningMemMode, cublasXtMaxBoards, cublasXtSetCpuRatio, cublasXtSetCpuRoutine,
    cublasXtSetPinningMemMode, cublasXtSspmm, cublasXtSsymm, cublasXtSsyr2k, cublasXtSsyrk, cublasXtSsyrkx,
    cublasXtStrmm, cublasXtStrsm, cublasXtZgemm, cublasXtZhemm, cublasXtZher2k, cublasXtZherk, cublasXtZherkx,
    cublasXtZspmm, cublasXtZsymm, cublasXtZsyr2k, cublasXtZsyrk, cublasXtZsyrkx, cublasXtZtrmm, cublasXtZtrsm,
    cublasZaxpy_v2, cublasZcopy_v2, cublasZdgmm, cublasZdotc_v2, cublasZdotu_v2, cublasZdrot_v2, cublasZdscal_v2,
    cublasZgbmv_v2, cublasZgeam, cublasZgelsBatched, cublasZgemm3m, cublasZgemmBatched, cublasZgemmStridedBatched,
    cublasZgemm_v2, cublasZgemvBatched, cublasZgemvStridedBatched, cublasZgemv_v2, cublasZgeqrfBatched, cublasZgerc_v2,
    cublasZgeru_v2, cublasZgetrfBatched, cublasZgetriBatched, cublasZgetrsBatched, cublasZhbmv_v2, cublasZhemm_v2,
    cublasZhemv_v2, cublasZher2_v2, cublasZher2k_v2, cublasZher_v2, cublasZherk_v2, cublasZherkx, cublasZhpmv_v2,
    cublasZhpr2_v2, cublasZhpr_v2, cublasZmatinvBatched, cublasZrot_v2, cublasZrotg_v2, cublasZscal_v2, cublasZswap_v2,
    cublasZsymm_v2, cublasZsymv_v2, cublasZsyr2_v2, cublasZsyr2k_v2, cublasZsyr_v2, cublasZsyrk_v2, cublasZsyrkx,
    cublasZtbmv_v2, cublasZtbsv_v2, cublasZtpmv_v2, cublasZtpsv_v2, cublasZtpttr, cublasZtrmm_v2, cublasZtrmv_v2,
    cublasZtrsmBatched, cublasZtrsm_v2, cublasZtrsv_v2, cublasZtrttp,
};
