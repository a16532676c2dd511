//! Release attestations as GitHub makes them: a DSSE envelope, a certificate and an RFC 3161
//! timestamp, under authorities that exist only in this process.

use std::{path::PathBuf, sync::LazyLock};

use base64::{Engine, engine::general_purpose::STANDARD};
use rcgen::{
    CustomExtension, ExtendedKeyUsagePurpose, KeyPair, KeyUsagePurpose, SanType, SigningKey,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::pki::{ORGANIZATION, authority, named};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const TSA_NAME: &str = "TSA root";
const TSA_SERIAL: u8 = 7;

struct Authorities {
    attester: (rcgen::Certificate, KeyPair),
    timestamper: KeyPair,
    root_file: PathBuf,
}

static AUTHORITIES: LazyLock<Authorities> = LazyLock::new(|| {
    let (ca, tsa) = (authority("Fulcio root"), authority(TSA_NAME));
    let [attester_key, timestamper] = [(); 2].map(|()| crate::pki::p256());

    let mut attester = named("Attester");
    attester.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    attester.extended_key_usages = vec![ExtendedKeyUsagePurpose::CodeSigning];
    attester.subject_alt_names =
        vec![SanType::URI("https://dotcom.releases.github.com".try_into().unwrap())];

    // RFC 3161 wants this usage to be critical.
    let mut usage =
        CustomExtension::from_oid_content(&[2, 5, 29, 37], sequence(&[&oid("2b06010505070308")]));
    usage.set_criticality(true);
    let mut stamping = named("TSA Timestamping");
    stamping.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    stamping.serial_number = Some(vec![TSA_SERIAL].into());
    stamping.custom_extensions = vec![usage];
    let stamping = stamping.signed_by(&timestamper, &tsa).unwrap();

    let start = jiff::Timestamp::from_second(crate::now() - 3600).unwrap().to_string();
    let entry = |uri: &str, chain: &[&[u8]]| {
        let chain: Vec<_> =
            chain.iter().map(|der| json!({ "rawBytes": STANDARD.encode(der) })).collect();
        json!([{
            "subject": { "organization": "Tests", "commonName": "Root" },
            "uri": uri,
            "certChain": { "certificates": chain },
            "validFor": { "start": start },
        }])
    };
    let root = json!({
        "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
        "certificateAuthorities": entry("fulcio.invalid", &[ca.der()]),
        "timestampAuthorities": entry("timestamp.invalid", &[stamping.der(), tsa.der()]),
    });
    Authorities {
        attester: (attester.signed_by(&attester_key, &ca).unwrap(), attester_key),
        timestamper,
        root_file: crate::keep("trusted_root.json", &format!("{root}\n")),
    }
});

/// The root under which the fake GitHub's attestations verify.
pub fn attestation_root() -> PathBuf {
    AUTHORITIES.root_file.clone()
}

pub(crate) fn bundle(statement: &Value) -> Value {
    let (certificate, key) = &AUTHORITIES.attester;
    let payload = statement.to_string();
    let signed =
        format!("DSSEv1 {} {PAYLOAD_TYPE} {} {payload}", PAYLOAD_TYPE.len(), payload.len());
    let signature = key.sign(signed.as_bytes()).unwrap();
    json!({
        "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
        "verificationMaterial": {
            "timestampVerificationData": {
                "rfc3161Timestamps": [{ "signedTimestamp": STANDARD.encode(timestamp(&signature)) }],
            },
            "certificate": { "rawBytes": STANDARD.encode(certificate.der()) },
        },
        "dsseEnvelope": {
            "payload": STANDARD.encode(payload),
            "payloadType": PAYLOAD_TYPE,
            "signatures": [{ "sig": STANDARD.encode(signature) }],
        },
    })
}

/// A `TimeStampResp` that holds no certificate, like GitHub's.
fn timestamp(signature: &[u8]) -> Vec<u8> {
    let (sha256, tst_info) =
        (sequence(&[&oid("608648016503040201")]), oid("2a864886f70d0109100104"));
    let time = jiff::Timestamp::now().strftime("%Y%m%d%H%M%SZ").to_string();
    let imprint = sequence(&[&sha256, &octets(&Sha256::digest(signature))]);
    let info = sequence(&[
        &integer(1),
        &oid("2b0601040183bf3002"),
        &imprint,
        &integer(1),
        &der(0x18, &[time.as_bytes()]),
    ]);

    let attribute = |id, value: &[u8]| sequence(&[&oid(id), &set(&[value])]);
    let content_type = attribute("2a864886f70d010903", &tst_info);
    let digest = attribute("2a864886f70d010904", &octets(&Sha256::digest(&info)));
    let attributes = [&content_type[..], &digest];
    let name = |id, text: &str| set(&[&sequence(&[&oid(id), &der(0x0c, &[text.as_bytes()])])]);
    let issuer = sequence(&[&name("550403", TSA_NAME), &name("55040a", ORGANIZATION)]);
    let signer = sequence(&[
        &integer(1),
        &sequence(&[&issuer, &integer(TSA_SERIAL)]),
        &sha256,
        &explicit(&attributes),
        &sequence(&[&oid("2a8648ce3d040302")]),
        &octets(&AUTHORITIES.timestamper.sign(&set(&attributes)).unwrap()),
    ]);
    let content = sequence(&[&tst_info, &explicit(&[&octets(&info)])]);
    let signed_data = sequence(&[&integer(3), &set(&[&sha256]), &content, &set(&[&signer])]);
    let token = sequence(&[&oid("2a864886f70d010702"), &explicit(&[&signed_data])]);
    sequence(&[&sequence(&[&integer(0)]), &token])
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let length = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, short @ ..0x80] => vec![short],
        [0, long] => vec![0x81, long],
        [high, low] => vec![0x82, high, low],
    };
    [vec![tag], length, content].concat()
}

fn sequence(parts: &[&[u8]]) -> Vec<u8> {
    der(0x30, parts)
}

fn set(parts: &[&[u8]]) -> Vec<u8> {
    der(0x31, parts)
}

/// The context tag 0.
fn explicit(parts: &[&[u8]]) -> Vec<u8> {
    der(0xa0, parts)
}

fn octets(bytes: &[u8]) -> Vec<u8> {
    der(0x04, &[bytes])
}

fn integer(value: u8) -> Vec<u8> {
    der(0x02, &[&[value]])
}

fn oid(encoded: &str) -> Vec<u8> {
    der(0x06, &[&hex::decode(encoded).unwrap()])
}
