//! The 128 bytes with which a v6, v7 or v7.3 file starts.

use crate::v5::spec::{FILE_HEADER_LEN, HEADER_TEXT_LEN};

pub(super) fn file_header(is_hdf5: bool) -> Vec<u8> {
    let (version, schema) = if is_hdf5 { ("7.3", " HDF5 schema 1.00 .") } else { ("5.0", "") };
    let date = jiff::Timestamp::now().strftime("%a %b %e %H:%M:%S %Y");
    let text = format!("MATLAB {version} MAT-file, Platform: GLNXA64, Created on: {date}{schema}");
    let mut header = format!("{text:HEADER_TEXT_LEN$}").into_bytes();
    header.resize(FILE_HEADER_LEN - 4, 0);
    header.extend([0, 1 + u8::from(is_hdf5), b'I', b'M']);
    header
}
