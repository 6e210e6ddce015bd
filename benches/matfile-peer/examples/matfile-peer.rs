//! Reads the given files with the matfile crate, and prints the seconds that it took.

use std::error::Error;
use std::fs::File;
use std::time::Instant;

use matfile::MatFile;

fn main() -> Result<(), Box<dyn Error>> {
    let start = Instant::now();
    let mut files = Vec::new();
    for path in std::env::args_os().skip(1) {
        files.push(MatFile::parse(File::open(path)?)?);
    }
    let seconds = start.elapsed().as_secs_f64();
    if files.iter().any(|file| file.arrays().is_empty()) {
        return Err("matfile found no array that it can read".into());
    }
    println!("{seconds}");
    Ok(())
}
