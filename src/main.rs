/// A plan is mostly small, short-lived JSON values, and glibc's allocator took a quarter of the engine's CPU for them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    evenkeel::main()
}
