//! Puts a client's error into words that name the cause, and quote no credential.

use std::{error::Error, io, iter};

use rustls::{AlertDescription, CertificateError};

use super::tls::KEY_KINDS;

/// Mostly the innermost error. The outer ones only say which layer of the client passed it on.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    let mut last = error;
    for error in iter::successors(Some(error), |&error| inner(error)) {
        if let Some(words) = error.downcast_ref().and_then(explain_tls) {
            return words;
        }
        last = error;
    }
    last.to_string()
}

/// An I/O error's `source` skips the error that it wraps.
fn inner<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

fn explain_tls(error: &rustls::Error) -> Option<String> {
    use rustls::Error::{AlertReceived, InvalidCertificate};
    Some(match error {
        InvalidCertificate(CertificateError::UnknownIssuer) => {
            "the server's certificate is not signed by a certificate authority that is trusted here"
                .into()
        }
        InvalidCertificate(CertificateError::Other(other))
            if other.to_string() == "CaUsedAsEndEntity" =>
        {
            "the server's certificate is that of an authority, which nodeward does not take for a \
             server; give the server one without CA:TRUE"
                .into()
        }
        InvalidCertificate(
            CertificateError::UnsupportedSignatureAlgorithmContext { .. }
            | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
        )
        | AlertReceived(AlertDescription::HandshakeFailure) => format!(
            "{error}; nodeward needs TLS 1.2 or later, and the keys of the server and its \
             authority must be {KEY_KINDS}"
        ),
        _ => return None,
    })
}
