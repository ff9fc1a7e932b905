//! The name in a certificate.

use pkcs8::der::asn1::{AnyRef, BmpString, ObjectIdentifier};
use pkcs8::der::{Decode, Reader, SliceReader, Tag, Tagged};
use rustls::pki_types::CertificateDer;
use webpki::EndEntityCert;

const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");

/// The subject's first common name.
pub(super) fn common_name(certificate: &CertificateDer) -> Option<String> {
    let certificate = EndEntityCert::try_from(certificate).ok()?;
    // A subject is a sequence of sets of pairs, each an identifier and a value.
    let mut pairs = elements(certificate.subject()).flat_map(|set| elements(set.value()));
    let name = pairs.find_map(|pair| {
        let mut parts = elements(pair.value());
        let identifier: ObjectIdentifier = parts.next()?.decode_as().ok()?;
        parts.next().filter(|_| identifier == COMMON_NAME)
    })?;
    match name.tag() {
        Tag::BmpString => Some(name.decode_as::<BmpString>().ok()?.to_string()),
        _ => String::from_utf8(name.value().to_vec()).ok(),
    }
}

fn elements(der: &[u8]) -> impl Iterator<Item = AnyRef<'_>> {
    let mut reader = SliceReader::new(der).ok();
    std::iter::from_fn(move || AnyRef::decode(reader.as_mut().filter(|r| !r.is_finished())?).ok())
}
