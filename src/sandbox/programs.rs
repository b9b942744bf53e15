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
    Ok(cached(package_of(program, env::consts::OS, env::consts::ARCH)?)?.join(program))
}

/// The platform is an argument, so that what the others are told can be tested on any.
fn package_of(program: &str, system: &str, processor: &str) -> Result<&'static Package, Error> {
    let packages: &'static [Package] = if (system, processor) == ("linux", "x86_64") { &PACKAGES } else { &[] };
    let package = packages.iter().find(|package| package.programs.contains(&program));
    package.ok_or_else(|| Error::NoPackage { program: program.to_owned(), advice: advice(program, system) })
}

fn advice(program: &str, system: &str) -> String {
    match (program, system) {
        // Kubernetes releases no servers for macOS.
        ("kube-apiserver" | "kube-controller-manager", "macos") => "run `make WHAT='cmd/kube-apiserver \
            cmd/kube-controller-manager'` in the source of Kubernetes 1.34, and put its _output/bin on PATH"
            .into(),
        ("kube-apiserver" | "kube-controller-manager", _) => {
            "put kube-apiserver and kube-controller-manager from the server binaries of Kubernetes 1.34 on PATH".into()
        }
        (_, "macos") => format!("run `brew install {program}`"),
        _ => format!("install {program} from your distribution or from its own releases"),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_platform_without_packages_is_told_in_one_line_what_to_install() {
        assert!(package_of("etcd", "linux", "x86_64").is_ok_and(|package| package.file.starts_with("etcd-")));
        for (program, system, processor, advice) in [
            ("etcd", "macos", "aarch64", "brew install etcd"),
            ("kube-apiserver", "macos", "x86_64", "make WHAT='cmd/kube-apiserver cmd/kube-controller-manager'"),
            ("kube-controller-manager", "linux", "aarch64", "server binaries"),
            ("etcd", "linux", "aarch64", "install etcd"),
        ] {
            let message = package_of(program, system, processor).err().unwrap().to_string();
            assert!(message.starts_with(program) && message.contains(advice) && !message.contains('\n'), "{message}");
        }
    }
}
