//! The executable that imitates Teradata Parallel Transporter's `tbuild`.

fn main() -> std::process::ExitCode {
    tdferry_standin::tbuild::main()
}
