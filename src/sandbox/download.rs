//! Downloads a conda package, checks its hash, and takes its programs out.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::{Error, credentials, doing};
use crate::cluster::proxy::{Protocol, Proxy};

pub struct Package {
    pub file: &'static str,
    pub sha256: &'static str,
    pub programs: &'static [&'static str],
}

const ATTEMPTS: usize = 3;

pub fn install(package: &'static Package, directory: &Path) -> Result<(), Error> {
    let url = format!("{}/linux-64/{}", channel().trim_end_matches('/'), package.file);
    tracing::info!(package = package.file, "downloading from conda-forge, once");
    let failed = |why| Error::Download { file: package.file, why };
    let proxy = proxy_for(&url).map_err(failed)?;
    let through = proxy.as_ref().map(|proxy| format!(", through the proxy {}:{}", proxy.host(), proxy.port()));
    let attempt = || fetch(&url, proxy.clone(), package, directory);
    let archive = (1..ATTEMPTS).find_map(|_| attempt().ok()).map_or_else(attempt, Ok);
    let archive = archive.map_err(|error| failed(format!("{error}{}", through.unwrap_or_default())))?;
    unpack(archive, package, directory).map_err(doing(format!("unpack {}", package.file)))
}

fn channel() -> String {
    std::env::var("EVENKEEL_CONDA_CHANNEL").unwrap_or_else(|_| {
        let alias = rattler_conda_types::ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias;
        format!("{alias}conda-forge")
    })
}

/// As for a cluster, but ureq speaks no SOCKS. Where that leaves none, its own choice stands, which knows `ALL_PROXY`.
fn proxy_for(url: &str) -> Result<Option<ureq::Proxy>, String> {
    let server = url.parse().map_err(|_| "EVENKEEL_CONDA_CHANNEL is no URL")?;
    let chosen = Proxy::choose(&server, None).map_err(|error| error.to_string())?;
    let Some(proxy) = chosen.filter(|proxy| proxy.protocol != Protocol::Socks5) else {
        let speaks_http =
            |proxy: &ureq::Proxy| matches!(proxy.protocol(), ureq::ProxyProtocol::Http | ureq::ProxyProtocol::Https);
        return Ok(ureq::Proxy::try_from_env().filter(|proxy| speaks_http(proxy) && !Proxy::is_bypassed_for(&server)));
    };
    let encoded = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    let login = proxy.login.as_ref().map(|(user, password)| format!("{}:{}@", encoded(user), encoded(password)));
    let url = proxy.address.to_string().replacen("://", &format!("://{}", login.unwrap_or_default()), 1);
    ureq::Proxy::new(&url).map(Some).map_err(|_| format!("cannot use {proxy}"))
}

fn fetch(url: &str, proxy: Option<ureq::Proxy>, package: &Package, directory: &Path) -> io::Result<File> {
    let agent: ureq::Agent = ureq::Agent::config_builder()
        .tls_config(credentials::tls(ureq::tls::RootCerts::PlatformVerifier))
        .proxy(proxy)
        .timeout_connect(Some(Duration::from_secs(20)))
        .timeout_recv_response(Some(Duration::from_secs(180)))
        .timeout_recv_body(Some(Duration::from_secs(3600)))
        .build()
        .into();
    let body = agent.get(url).call().map_err(io::Error::other)?.into_body();
    let style =
        ProgressStyle::with_template("{bar:40} {bytes} of {total_bytes}, {eta} left").map_err(io::Error::other)?;
    let bar = ProgressBar::new(body.content_length().unwrap_or(0))
        .with_style(style)
        .with_finish(indicatif::ProgressFinish::AndClear);
    let (mut body, mut file) = (bar.wrap_read(body.into_reader()), tempfile::tempfile_in(directory)?);
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    while let length @ 1.. = body.read(&mut buffer)? {
        hash.update(&buffer[..length]);
        file.write_all(&buffer[..length])?;
    }
    let found: String = hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
    if found != package.sha256 {
        return Err(io::Error::other(format!("its SHA-256 is {found}, not {}", package.sha256)));
    }
    file.rewind().map(|()| file)
}

fn unpack(archive: File, package: &Package, directory: &Path) -> io::Result<()> {
    if package.file.ends_with(".tar.bz2") {
        return extract(bzip2::read::BzDecoder::new(archive), package, directory);
    }
    // A `.conda` file is a zip around two zstd tarballs: the metadata and the files.
    let mut zip = zip::ZipArchive::new(archive)?;
    let files = zip.by_name(&format!("pkg-{}.tar.zst", package.file.trim_end_matches(".conda")))?;
    let decoder = ruzstd::decoding::StreamingDecoder::new_with_max_window_size(BufReader::new(files), 1 << 28);
    extract(decoder.map_err(io::Error::other)?, package, directory)
}

fn extract(tarball: impl Read, package: &Package, directory: &Path) -> io::Result<()> {
    let mut wanted = package.programs.to_vec();
    for entry in tar::Archive::new(BufReader::with_capacity(1 << 20, tarball)).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if let Some(position) = wanted.iter().position(|program| path == Path::new("bin").join(program)) {
            let mut program = File::options()
                .write(true)
                .create_new(true)
                .mode(0o755)
                .open(directory.join(wanted.swap_remove(position)))?;
            io::copy(&mut entry, &mut program)?;
            program.sync_all()?;
        }
        if wanted.is_empty() {
            return Ok(());
        }
    }
    Err(io::Error::other(format!("it holds no {}", wanted.join(" or "))))
}
