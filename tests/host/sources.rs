//! Files that change while they are open, archives, pipes and small stacks.

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use matgpu::{ErrorKind, LoadOptions, MatFile, OpenOptions};

use crate::common::level5::Writer;
use crate::common::ramp;
use crate::support::{assert_says, doubles, selecting};

fn file_ending_in(last: f64) -> Vec<u8> {
    let values = [ramp(19_999), vec![last]].concat();
    Writer::V6.file(&[Writer::V6.doubles("A", &[200, 100], &values)])
}

/// Longer than a tick of the file system's clock.
fn pause() {
    std::thread::sleep(Duration::from_millis(20));
}

#[test]
fn a_file_that_is_overwritten_with_its_old_size_and_time_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.mat");
    fs::write(&path, file_ending_in(1.0)).unwrap();
    let (file, time) =
        (MatFile::open(&path).unwrap(), path.metadata().unwrap().modified().unwrap());
    pause();
    fs::write(&path, file_ending_in(2.0)).unwrap();
    File::open(&path).unwrap().set_modified(time).unwrap();
    assert_says(file.load_host(&LoadOptions::new()).unwrap_err(), &["rewritten"]);
}

#[test]
fn a_rename_a_link_or_new_permissions_do_no_harm() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second, elsewhere] =
        ["a.mat", "b.mat", "sub/c.mat"].map(|name| folder.path().join(name));
    fs::create_dir(folder.path().join("sub")).unwrap();
    fs::write(&first, file_ending_in(1.0)).unwrap();
    let file = MatFile::open(&first).unwrap();
    let changes: [&dyn Fn() -> std::io::Result<()>; 5] = [
        &|| fs::rename(&first, &second).and_then(|()| fs::rename(&second, &first)),
        &|| fs::hard_link(&first, &elsewhere),
        &|| fs::set_permissions(&first, fs::Permissions::from_mode(0o400)),
        &|| fs::remove_file(&first),
        &|| fs::remove_file(&elsewhere),
    ];
    for change in changes {
        pause();
        change().unwrap();
        file.load_host(&LoadOptions::new()).unwrap();
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut compressor = libdeflater::Compressor::default();
    let mut archive = vec![0; compressor.gzip_compress_bound(bytes.len())];
    let len = compressor.gzip_compress(bytes, &mut archive).unwrap();
    archive[..len].to_vec()
}

#[test]
fn a_gzip_archive_of_any_number_of_members_loads_unless_it_is_damaged() {
    let bytes = file_ending_in(5.0);
    let archive = [gzip(&bytes[..1000]), gzip(&bytes[1000..]), vec![0; 9]].concat();
    assert_eq!(doubles(&archive, "A(end)"), [5.0]);

    let mut archive = gzip(&bytes);
    assert_says(MatFile::from_bytes(archive[..900].to_vec()).unwrap_err(), &["truncated", "gzip"]);
    *archive.iter_mut().nth_back(6).unwrap() ^= 1;
    assert_says(MatFile::from_bytes(archive).unwrap_err(), &["gzip", "damaged"]);
}

#[test]
fn waiting_on_a_pipe_can_be_cancelled_and_a_late_writer_is_heard() {
    let folder = tempfile::tempdir().unwrap();
    let path: &Path = &folder.path().join("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, path, rustix::fs::Mode::RWXU).unwrap();
    let began = std::time::Instant::now();
    let impatient = move || {
        if began.elapsed().as_millis() > 60 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let error = MatFile::open_with(path, &OpenOptions::new().on_wait(impatient)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);

    std::thread::scope(|scope| {
        scope.spawn(|| (pause(), fs::write(path, file_ending_in(1.0)).unwrap()));
        assert_eq!(MatFile::open(path).unwrap().names().collect::<Vec<_>>(), ["A"]);
    });
}

#[test]
fn the_deepest_nesting_fits_a_small_stack() {
    for w in [Writer::V6, Writer::V7] {
        let inner =
            (0..254).fold(w.doubles("", &[1, 1], &[1.0]), |inner, _| w.cell("", &[1, 1], &[inner]));
        let file = MatFile::from_bytes(w.file(&[w.cell("c", &[1, 1], &[inner])])).unwrap();
        let work = move || {
            let path = format!("c{}", "{1}".repeat(255));
            assert!(file.load_host(&selecting(&["c", &path])).unwrap().array(&path).is_ok());
            assert_eq!(file.info("c", usize::MAX).unwrap().children.len(), 1);
        };
        std::thread::Builder::new().stack_size(192 << 10).spawn(work).unwrap().join().unwrap();
    }
}
