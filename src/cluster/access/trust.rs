//! Which servers' certificates a client takes. kube can set that up too, but not without its own
//! logins, which bring a JSONPath and a regex engine: a megabyte in the memory of every node.

use std::sync::Arc;

use anyhow::Result;
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::ring,
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use rustls_platform_verifier::BuilderVerifierExt;

pub enum Trust {
    /// These authorities, each in DER.
    Only(Vec<Vec<u8>>),
    System,
    /// For `insecure-skip-tls-verify`.
    Anyone,
}

impl Trust {
    #[expect(deprecated, reason = "ring is the provider that kube already builds")]
    pub fn client_config(self) -> Result<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(ring::default_provider().into())
            .with_safe_default_protocol_versions()?;
        let builder = match self {
            Self::Only(authorities) => {
                let mut roots = RootCertStore::empty();
                authorities.into_iter().try_for_each(|der| roots.add(der.into()))?;
                builder.with_root_certificates(roots)
            }
            Self::System => builder.with_platform_verifier()?,
            Self::Anyone => {
                let algorithms = builder.crypto_provider().signature_verification_algorithms;
                let mut schemes = algorithms.supported_schemes();
                // Since no signature is checked, the server may have a key that ring cannot read.
                schemes.push(SignatureScheme::ECDSA_NISTP521_SHA512);
                builder.dangerous().with_custom_certificate_verifier(Arc::new(Unverified(schemes)))
            }
        };
        Ok(builder.with_no_client_auth())
    }
}

/// It does not parse the certificate, which may be of a kind that rustls refuses.
#[derive(Debug)]
struct Unverified(Vec<SignatureScheme>);

impl ServerCertVerifier for Unverified {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.clone()
    }
}
