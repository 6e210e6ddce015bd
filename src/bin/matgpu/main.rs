//! The `matgpu` command. Its code is in the library, so that the Python package can ship it too.

fn main() -> std::process::ExitCode {
    matgpu::cli::main(std::env::args_os()).into()
}
