//! Compiles the *bridge*: the Java code that builds the Flink job and starts the children. Its
//! source is embedded in the executable, and its classes are cached on each machine.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use chainfuse_core::Result;
use include_dir::{Dir, include_dir};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

const POM: &str = include_str!("../../bridge/pom.xml");

/// The package whose classes go into a jar. Any other only stands in for Flink's during compilation.
const PACKAGE: &str = "chainfuse/bridge";

static SOURCES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/bridge/src/main/java");

const NEEDS: &str = "help: `submit` needs a JDK, version 17 or later, and Maven; \
                     on Debian or Ubuntu, `apt install default-jdk-headless maven`";

/// The path of an archive of the bridge's classes, which is compiled first if the user's cache
/// lacks it.
pub fn build() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.ok_or("there is no home folder\nhelp: set XDG_CACHE_HOME")?.join("chainfuse");
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(POM.as_bytes());
    add_sources(&SOURCES, &mut checksum);
    let version = env!("CARGO_PKG_VERSION");
    let classes = cache.join(format!("bridge-{version}-{:08x}.zip", checksum.finalize()));
    if !classes.exists() {
        tracing::info!("compiling the bridge into {}", classes.display());
        let unwritable = |error| format!("cannot write in {}: {error}", cache.display());
        let module = fs::create_dir_all(&cache).and_then(|()| tempfile::tempdir_in(&cache));
        let module = module.map_err(unwritable)?;
        // The rename is atomic, and a concurrent `submit` would write the same classes.
        fs::rename(compile(module.path())?, &classes).map_err(unwritable)?;
    }
    Ok(classes)
}

fn add_sources(folder: &Dir<'_>, checksum: &mut crc32fast::Hasher) {
    folder.files().for_each(|source| checksum.update(source.contents()));
    folder.dirs().for_each(|folder| add_sources(folder, checksum));
}

fn compile(module: &Path) -> Result<PathBuf> {
    let sources = module.join("src/main/java");
    fs::create_dir_all(&sources)?;
    SOURCES.extract(sources)?;
    fs::write(module.join("pom.xml"), POM)?;
    let maven = Command::new(if cfg!(windows) { "mvn.cmd" } else { "mvn" })
        .args(["--batch-mode", "--quiet", "-Dlint=-nowarn", "compiler:compile"])
        .current_dir(module)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| format!("cannot run `mvn` to compile the bridge: {error}\n{NEEDS}"))?;
    if !maven.status.success() {
        let said = String::from_utf8_lossy(&[maven.stdout, maven.stderr].concat()).into_owned();
        let said: Vec<_> = said.trim().lines().take(10).collect();
        return Err(
            format!("Maven cannot compile the bridge:\n{}\n{NEEDS}", said.join("\n")).into()
        );
    }

    let path = module.join("classes.zip");
    let mut archive = ZipWriter::new(fs::File::create(&path)?);
    for class in fs::read_dir(module.join("target/classes").join(PACKAGE))? {
        let class = class?.path();
        let name = class.file_name().map(OsStr::display).ok_or("a class has no name")?;
        archive.start_file(format!("{PACKAGE}/{name}"), SimpleFileOptions::default())?;
        std::io::copy(&mut fs::File::open(&class)?, &mut archive)?;
    }
    archive.finish()?;
    Ok(path)
}
