fn main() -> std::process::ExitCode {
    memcreep::command::main()
}
