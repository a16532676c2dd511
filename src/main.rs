//! The `lexops` command.

fn main() -> std::process::ExitCode {
    lexops::cli::main()
}
