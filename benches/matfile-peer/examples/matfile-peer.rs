//! `matfile-peer REPEAT FILE...`: reads with the matfile crate, and prints the seconds of each pass.

use std::error::Error;
use std::fs::File;
use std::time::Instant;

use matfile::MatFile;

fn main() -> Result<(), Box<dyn Error>> {
    for _ in 0..std::env::args().nth(1).unwrap_or_default().parse::<u32>()? {
        let start = Instant::now();
        let mut files = Vec::new();
        for path in std::env::args_os().skip(2) {
            files.push(MatFile::parse(File::open(path)?)?);
        }
        let seconds = start.elapsed().as_secs_f64();
        if files.iter().any(|file| file.arrays().is_empty()) {
            return Err("matfile found no array that it can read".into());
        }
        println!("{seconds}");
    }
    Ok(())
}
