//! Lists the console's built files for the crate to include. It never runs Node: without them the list is empty.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=console");
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("console/dist");
    let is_wanted = cfg!(feature = "console") && root.is_dir();
    let (mut folders, mut files) = (Vec::from_iter(is_wanted.then(|| root.clone())), Vec::new());
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.is_dir() {
                folders.push(path);
            } else {
                files.push(format!("({:?}, include_bytes!({path:?})),", path.strip_prefix(&root)?));
            }
        }
    }
    files.sort();
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("console.rs"), format!("&[{}]", files.concat()))?;
    Ok(())
}
