//! Finds the sandbox's programs: installed ones first, then the cache, then conda-forge.

use std::{
    env,
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::{
    Error, doing,
    download::{self, Package},
};

/// For `linux-64`. The sandbox needs the first two; the project's tests also use the others.
const PACKAGES: [Package; 4] = [
    Package {
        file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        programs: &["etcd"],
    },
    Package {
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: &["kube-apiserver", "kube-controller-manager"],
    },
    Package {
        file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        programs: &["kubectl"],
    },
    Package {
        file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        programs: &["helm"],
    },
];

pub fn locate(program: &str) -> Result<PathBuf, Error> {
    let searched = ["KUBEBUILDER_ASSETS", "PATH"]
        .into_iter()
        .filter_map(env::var_os)
        .flat_map(|paths| env::split_paths(&paths).collect::<Vec<_>>());
    if let Some(installed) = searched.map(|directory| directory.join(program)).find(|path| is_program(path)) {
        return std::path::absolute(installed).map_err(doing(format!("find {program}")));
    }
    let has_packages = cfg!(all(target_os = "linux", target_arch = "x86_64"));
    let package = PACKAGES.iter().find(|package| has_packages && package.programs.contains(&program));
    Ok(cached(package.ok_or_else(|| Error::NoPackage(program.to_owned()))?)?.join(program))
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

fn cache() -> Result<PathBuf, Error> {
    let base = env::var_os("XDG_CACHE_HOME")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    let base = base.ok_or_else(|| std::io::Error::other("set HOME or XDG_CACHE_HOME"));
    base.and_then(std::path::absolute).map(|base| base.join("evenkeel")).map_err(doing("find a cache directory"))
}

/// A package's directory appears whole or not at all, and a lock keeps two starts from both downloading it.
fn cached(package: &'static Package) -> Result<PathBuf, Error> {
    let (cache, name) = (cache()?, package.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2"));
    let (directory, partial) = (cache.join(name), cache.join(format!("{name}.partial")));
    let is_whole = || package.programs.iter().all(|program| is_program(&directory.join(program)));
    if is_whole() {
        return Ok(directory);
    }
    let writing = || doing(format!("write to {}", cache.display()));
    let lock =
        fs::create_dir_all(&cache).and_then(|()| File::create(cache.join(format!("{name}.lock")))).map_err(writing())?;
    lock.lock().map_err(writing())?;
    if !is_whole() {
        for leftover in [&partial, &directory].into_iter().filter(|path| path.exists()) {
            fs::remove_dir_all(leftover).map_err(writing())?;
        }
        fs::create_dir(&partial).map_err(writing())?;
        download::install(package, &partial)?;
        fs::rename(&partial, &directory).map_err(writing())?;
    }
    Ok(directory)
}
