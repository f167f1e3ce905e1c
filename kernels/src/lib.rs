//! Common kernels for `gpu-pipeline`.
