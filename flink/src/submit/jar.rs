//! Writes the jar of a job: the bridge's classes, the executable, the user files and the plan.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use chainfuse_core::Result;
use walkdir::WalkDir;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::launch::{self, Launch};

const MANIFEST: &str = "Manifest-Version: 1.0\nMain-Class: chainfuse.bridge.Main\n";

/// The folder in the jar that holds the job's own files.
const FOLDER: &str = "chainfuse/job";

/// The files that go along with a job, by the names under which the bridge unpacks them.
pub struct Contents {
    pub executable: String,
    pub user_files: BTreeMap<String, String>,
    /// The name and the local path of each file. A folder's name ends with a slash.
    entries: Vec<(String, PathBuf)>,
}

impl Contents {
    pub fn gather(executable: &Path, user_files: &BTreeMap<String, PathBuf>) -> Result<Self> {
        let name = format!("bin/{}", portable_name(executable));
        if !executable.is_file() {
            return Err(format!("the executable {} is not a file", executable.display()).into());
        }
        let entries = vec![(name.clone(), executable.to_owned())];
        let mut this = Self { executable: name, user_files: BTreeMap::new(), entries };
        for (number, (label, path)) in user_files.iter().enumerate() {
            let root = format!("files/{number}/{}", portable_name(path));
            (this.add(&root, path))
                .map_err(|error| format!("cannot pack the user file {label:?}: {error}"))?;
            this.user_files.insert(label.clone(), root);
        }
        Ok(this)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|(name, _)| name.as_str()).chain([launch::FILE])
    }

    /// Writes the jar to `path`. Nothing is compressed, since the executable is packed for each
    /// submission and unpacked for each task.
    pub fn write(
        &self,
        path: &Path,
        bridge: &Path,
        layout: &impl serde::Serialize,
        launch: &Launch,
    ) -> Result<()> {
        let mut jar = ZipWriter::new(BufWriter::new(File::create(path)?));
        let options = SimpleFileOptions::default();
        jar.start_file("META-INF/MANIFEST.MF", options)?;
        jar.write_all(MANIFEST.as_bytes())?;
        jar.merge_archive(zip::ZipArchive::new(File::open(bridge)?)?)?;
        jar.start_file(format!("{FOLDER}/layout.json"), options)?;
        serde_json::to_writer(&mut jar, layout)?;
        jar.start_file(format!("{FOLDER}/{}", launch::FILE), options)?;
        serde_json::to_writer(&mut jar, launch)?;
        for (name, source) in self.entries.iter().filter(|(name, _)| !name.ends_with('/')) {
            let unreadable = |error| format!("cannot read {}: {error}", source.display());
            let mut file = File::open(source).map_err(unreadable)?;
            jar.start_file(format!("{FOLDER}/{name}"), options)?;
            io::copy(&mut file, &mut jar)?;
        }
        Ok(jar.finish()?.flush()?)
    }

    fn add(&mut self, root: &str, path: &Path) -> Result<()> {
        for entry in WalkDir::new(path).follow_links(true) {
            let (entry, mut name) = (entry?, root.to_owned());
            for part in entry.path().strip_prefix(path)? {
                let not_text = || format!("the name {} is not UTF-8", entry.path().display());
                name.extend(["/", part.to_str().ok_or_else(not_text)?]);
            }
            name.extend(entry.file_type().is_dir().then_some('/'));
            self.entries.push((name, entry.into_path()));
        }
        Ok(())
    }
}

/// The file name of `path` in ASCII, since a JVM without a locale cannot open any other name.
fn portable_name(path: &Path) -> String {
    let name = path.file_name().map_or("file".into(), |name| name.to_string_lossy());
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_")
}
