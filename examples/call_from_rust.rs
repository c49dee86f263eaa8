//! Calls histogram.mlir from Rust. docs/bindings.md has the commands.
//!
//! The bindings are a crate here. Beside this file, they could be a module: `mod stats;`.

fn main() -> Result<(), stats::Error> {
    let values = [0, 2, 2, 1, 2];

    let counts = stats::histogram(&values, 3)?; // It is freed when it is dropped.
    for (bin, count) in counts.to_vec().iter().enumerate() {
        println!("{bin}: {count}");
    }

    if let Err(error) = stats::histogram(&values, 2) {
        println!("failed: {error}");
    }
    Ok(())
}
