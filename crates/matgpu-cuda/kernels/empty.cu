// A module without kernels, for src/memory/fence.rs.
