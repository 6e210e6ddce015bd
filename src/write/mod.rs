//! Saves values as a MAT-file.
