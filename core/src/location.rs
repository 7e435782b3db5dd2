//! Checks the paths that a job is given: each is local, or it is refused.
//!
//! Without this check, `s3://bucket/out` would silently create a local folder named `s3:`.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

const HELP: &str =
    "help: give a local path or a `file:///` URI; if this is a local name, put `./` before it";

/// Why a path is refused. The message leaves out the path, which may hold a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotLocal {
    /// A `file:` URI with a host, a relative path or bad escapes.
    #[error("it is a `file:` URI, but not one of an absolute path on this machine\n{HELP}")]
    FileUri,
    /// An `s3:` URI, where this build or this setting cannot serve one.
    #[error(
        "it is a URI, and the scheme `s3` is not supported here\n\
         help: with the feature `s3`, a job takes s3://BUCKET/KEY for checkpoints, savepoints, `files` and `file_sink`"
    )]
    S3,
    /// A URI with this other scheme.
    #[error("it is a URI, and the scheme `{0}` is not supported\n{HELP}")]
    Scheme(String),
}

/// The path that a local `file:` URI stands for. Anything else stays as it is, for [`check`].
pub fn resolve(location: impl Into<PathBuf>) -> PathBuf {
    let location = location.into();
    location.to_str().and_then(local_path).unwrap_or(location)
}

/// Refuses a [resolved](resolve) path that is still a URI.
pub fn check(path: &Path) -> Result<(), NotLocal> {
    match scheme(&path.to_string_lossy()) {
        None => Ok(()),
        Some(scheme) if scheme.eq_ignore_ascii_case("file") => Err(NotLocal::FileUri),
        Some("s3") => Err(NotLocal::S3),
        Some(scheme) => Err(NotLocal::Scheme(scheme.to_owned())),
    }
}

/// [`check`] with a message that says what the path is for, as in "cannot `action` PATH".
pub fn require_local(action: &str, path: &Path) -> crate::Result<()> {
    check(path).map_err(|problem| format!("cannot {action} {}: {problem}", shown(path)).into())
}

/// The path for a message, without the password and the query of a URI, which may hold secrets.
pub fn shown(path: &Path) -> String {
    let text = path.to_string_lossy();
    if scheme(&text).is_none() {
        return text.into_owned();
    }
    let before_query = text.split_once('?').map_or(&*text, |(before, _)| before);
    let concealed = || {
        let (scheme, rest) = text.split_once("://")?;
        let (user, rest) =
            rest.split_once(':').filter(|(user, _)| !user.contains(['/', '@', '?']))?;
        let at = text.len() - rest.len() + rest.rfind('@')?;
        // An `@` after a `?` may end a password or lie inside the query, so neither side is shown.
        Some(format!("{scheme}://{user}:***{}", before_query.get(at..).unwrap_or_default()))
    };
    concealed().unwrap_or_else(|| before_query.to_owned())
}

/// The scheme of `text`, if it is a URI. Hadoop's `hdfs:/data` counts, and so do stacked schemes
/// such as `zip::s3://`. A name such as `out:1` does not, and nor does the drive in `C:/data`.
fn scheme(text: &str) -> Option<&str> {
    if let Some(file) = text.get(..5).filter(|start| start.eq_ignore_ascii_case("file:")) {
        return file.strip_suffix(':');
    }
    let (first, rest) = text.split_once('/')?;
    let scheme = first.strip_suffix(':')?.trim_start();
    let is_drive = scheme.len() == 1 && (cfg!(windows) || !rest.starts_with('/'));
    let is_well_formed = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
        && scheme.chars().all(|it| it.is_ascii_alphanumeric() || "+-._:".contains(it));
    (is_well_formed && !is_drive).then_some(scheme)
}

fn local_path(uri: &str) -> Option<PathBuf> {
    let (_, rest) =
        uri.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file"))?;
    let path = match rest.strip_prefix("//") {
        Some(rest) => rest.strip_prefix("localhost").unwrap_or(rest),
        None => rest,
    };
    let below_root = path.strip_prefix('/')?;
    let has_drive = cfg!(windows) && below_root.get(1..2) == Some(":");
    let path = if has_drive { below_root } else { path };
    Some(percent_decode_str(path).decode_utf8().ok()?.into_owned().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_names_and_file_uris_are_served() {
        for path in
            ["out", "out:1", "10:00/a", "a/s3://b", "./s3:/b", "/s3://b", "C:/a", "a%20b", ""]
        {
            assert_eq!((resolve(path), check(path.as_ref())), (path.into(), Ok(())));
        }
        for uri in ["file:///a%20b/*", "FILE:/a b/*", "file://localhost/a b/*"] {
            assert_eq!(resolve(uri), Path::new("/a b/*"));
        }
    }

    #[test]
    fn other_uris_are_refused() {
        let remote =
            ["s3://b/k", "S3A://b", "hdfs:/a", "zip::gs://b", " https://h/a", "git+ssh://h"];
        let odd = ["file://host/a", "file://localhosts/a", "file:a", "file://", "file:///%ff"];
        for uri in remote.into_iter().chain(odd) {
            assert!(check(&resolve(uri)).is_err(), "{uri}");
        }
    }

    #[test]
    fn passwords_are_not_shown() {
        assert_eq!(shown("s3://key:se/cr@et@bucket/a".as_ref()), "s3://key:***@bucket/a");
        for path in ["abfs://box@account/a:b", "hdfs://host:9000/a", "s3://b/a:b@c"] {
            assert_eq!(shown(path.as_ref()), path);
        }
    }

    #[test]
    fn queries_are_not_shown() {
        for (path, expected) in [
            ("https://host/a?sig=SECRET", "https://host/a"),
            ("hdfs:/a?token=SECRET", "hdfs:/a"),
            ("s3://key:SECRET@bucket/a?sig=SECRET", "s3://key:***@bucket/a"),
            ("s3://key:SECRET?SECRET@bucket/a", "s3://key:***"),
            ("https://host:443/a?sig=SECRET@SECRET", "https://host:***"),
            ("https://host?sig=SECRET:SECRET@SECRET", "https://host"),
            ("in/day-?.csv", "in/day-?.csv"),
        ] {
            assert_eq!(shown(path.as_ref()), expected);
        }
    }
}
