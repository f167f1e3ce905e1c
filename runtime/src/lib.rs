//! CUDA streams, events and graphs, proved free of races at compile time.
