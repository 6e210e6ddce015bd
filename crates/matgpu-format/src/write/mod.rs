//! Lays values out as a MAT-file of any version.
