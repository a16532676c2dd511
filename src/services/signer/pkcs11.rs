//! A key on a token or in a hardware security module, reached through its PKCS#11 library.
//!
//! Every call into that library may block, for as long as a person takes to touch the token. So all
//! of them run on another thread, and the claim is renewed meanwhile.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use cryptoki::{
    context::{CInitializeArgs, CInitializeFlags, Pkcs11},
    error::{Error as Fault, RvError},
    mechanism::Mechanism,
    object::{Attribute, AttributeType, ObjectClass, ObjectHandle},
    session::{Session, UserType},
    slot::{Slot, TokenInfo},
    types::AuthPin,
};
use percent_encoding::percent_decode_str;

use super::{BadUri, KeyInfo, Signer, Unlock};
use crate::{
    documents::{PublicKey, Sha256, Signature},
    error::{Code, Context, Diagnosis, Diagnostic, Result, listed},
    system::disk,
};

/// The attributes of RFC 7512 that say which token, each with the way to read it.
const TOKEN_ATTRIBUTES: [(&str, TokenFact); 4] = [
    ("token", TokenInfo::label),
    ("serial", TokenInfo::serial_number),
    ("manufacturer", TokenInfo::manufacturer_id),
    ("model", TokenInfo::model),
];

type TokenFact = fn(&TokenInfo) -> &str;

#[derive(Debug, thiserror::Error)]
enum TokenError {
    #[error("{0}")]
    Library(#[from] Fault),
    #[error("{count} tokens match, where one must; these are there: {present}")]
    Tokens { count: usize, present: String },
    #[error("{0} {1} keys on the token match, where one must")]
    Keys(usize, &'static str),
    #[error("it is not a key on the curve P-256")]
    OtherKind,
}

impl Diagnostic for TokenError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Library(Fault::Pkcs11(RvError::PinIncorrect | RvError::PinLenRange, _)) => Code::KEY_UNUSABLE
                .hint("check the PIN, or LEXOPS_PKCS11_PIN; a token locks itself after a few wrong ones"),
            Self::Library(Fault::LibraryLoading(_)) => Code::KEY_UNUSABLE
                .hint("`module-path` names the token's PKCS#11 library, which a statically linked lexops cannot load"),
            Self::Library(Fault::Pkcs11(RvError::DeviceError | RvError::DeviceRemoved, _)) => {
                Code::SERVICE_UNAVAILABLE.into()
            }
            Self::OtherKind => Code::KEY_UNFIT.into(),
            _ => Code::KEY_UNUSABLE.hint("`pkcs11-tool --module MODULE --list-objects --login` shows what a token has"),
        }
    }
}

/// A URI of RFC 7512.
#[derive(Clone)]
pub(crate) struct TokenKey {
    /// As it was given, after the scheme.
    text: String,
    attributes: BTreeMap<String, Vec<u8>>,
}

impl TokenKey {
    pub(crate) const SCHEME: &str = "pkcs11:";

    /// Reads what follows the scheme.
    pub(crate) fn parse(rest: &str) -> Result<Self, BadUri> {
        let expected = BadUri(
            "expected pkcs11:token=LABEL;object=LABEL?module-path=LIBRARY, in quotes, since a shell cuts it at the semicolon",
        );
        let pairs = rest.split([';', '?', '&']).filter(|it| !it.is_empty());
        let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let attributes: BTreeMap<_, Vec<u8>> = pairs
            .map(|(name, value)| (name.to_owned(), percent_decode_str(value).collect()))
            .collect();
        if attributes.keys().any(|name| name.starts_with("pin")) {
            return Err(BadUri(
                "it holds a PIN, which would be kept and shown; put that in LEXOPS_PKCS11_PIN, or leave it to the prompt",
            ));
        }
        let is_known = |name: &String| {
            ["object", "id", "type", "slot-id", "module-path"].contains(&name.as_str())
                || TOKEN_ATTRIBUTES.iter().any(|it| it.0 == name)
        };
        let has = |name| attributes.contains_key(name);
        let is_whole =
            attributes.keys().all(is_known) && has("module-path") && (has("object") || has("id"));
        is_whole
            .then(|| Self { text: rest.to_owned(), attributes: attributes.clone() })
            .ok_or(expected)
    }

    fn text_of(&self, name: &str) -> Option<String> {
        self.attributes.get(name).map(|it| String::from_utf8_lossy(it).into_owned())
    }
}

impl fmt::Display for TokenKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", Self::SCHEME, self.text)
    }
}

pub(crate) struct Pkcs11Signer {
    key: TokenKey,
    pin: Unlock,
    /// A failure is kept too, so that a wrong PIN costs only one of the token's attempts.
    opened: Arc<Mutex<Option<Result<Opened>>>>,
}

struct Opened {
    session: Session,
    private: ObjectHandle,
    info: KeyInfo,
    /// For a key that asks for it at each signature.
    pin: Option<AuthPin>,
}

impl Pkcs11Signer {
    pub(crate) fn new(key: TokenKey, pin: Unlock) -> Self {
        Self { key, pin, opened: Arc::default() }
    }

    async fn with_key<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Opened) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (key, pin, opened) = (self.key.clone(), self.pin.clone(), self.opened.clone());
        let done = disk::blocking(move || {
            match opened.lock().unwrap().get_or_insert_with(|| open(&key, &pin)) {
                Ok(opened) => work(opened),
                Err(error) => Err(error.clone()),
            }
        });
        done.await.about(&self.key)
    }
}

#[async_trait]
impl Signer for Pkcs11Signer {
    async fn describe(&self) -> Result<KeyInfo> {
        self.with_key(|opened| Ok(opened.info.clone())).await
    }

    async fn sign(&self, digest: &Sha256) -> Result<Signature> {
        let digest = *digest;
        self.with_key(move |opened| Signature::from_raw(&opened.sign(digest.as_bytes())?)).await
    }
}

impl Opened {
    fn sign(&self, digest: &[u8]) -> Result<Vec<u8>, TokenError> {
        let Self { session, private, pin, .. } = self;
        let Some(pin) = pin else { return Ok(session.sign(&Mechanism::Ecdsa, *private, digest)?) };
        session.sign_init(&Mechanism::Ecdsa, *private)?;
        session.login(UserType::ContextSpecific, Some(pin))?;
        session.sign_update(digest)?;
        Ok(session.sign_final()?)
    }
}

fn open(key: &TokenKey, pin: &Unlock) -> Result<Opened> {
    let library = library(&key.text_of("module-path").unwrap_or_default())?;
    let (slot, token) = find_token(&library, key)?;
    // A reader with a keypad takes the PIN itself.
    let pin = match token.login_required() && !token.protected_authentication_path() {
        true => {
            Some(pin.get(&format!("the PIN of the token `{}`", token.label()))?.expose().into())
        }
        false => None,
    };
    let session = library.open_ro_session(slot).map_err(TokenError::from)?;
    match token.login_required().then(|| session.login(UserType::User, pin.as_ref())) {
        None | Some(Ok(()) | Err(Fault::Pkcs11(RvError::UserAlreadyLoggedIn, _))) => {}
        Some(Err(fault)) => return Err(TokenError::from(fault).into()),
    }
    Ok(find_key(session, key, pin)?)
}

/// A library is set up once in a process, and stays loaded.
fn library(path: &str) -> Result<Pkcs11, TokenError> {
    static LOADED: Mutex<Vec<Pkcs11>> = Mutex::new(Vec::new());
    let (mut loaded, library) = (LOADED.lock().unwrap(), Pkcs11::new(path)?);
    match library.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK)) {
        Err(Fault::Pkcs11(RvError::CryptokiAlreadyInitialized, _)) => {}
        result => result.map(|()| loaded.push(library.clone()))?,
    }
    Ok(library)
}

/// Exactly one must match, so that the PIN is never tried on another.
fn find_token(library: &Pkcs11, key: &TokenKey) -> Result<(Slot, TokenInfo), TokenError> {
    let describe = |slot| Ok::<_, Fault>((slot, library.get_token_info(slot)?));
    let slots = library.get_slots_with_initialized_token()?.into_iter();
    let mut tokens = slots.map(describe).collect::<Result<Vec<_>, _>>()?;
    let present = listed(tokens.iter().map(|(_, token)| format!("`{}`", token.label())));
    tokens.retain(|(slot, token)| {
        let allows = |name, value: &str| key.text_of(name).is_none_or(|wanted| wanted == value);
        allows("slot-id", &slot.id().to_string())
            && TOKEN_ATTRIBUTES.iter().all(|(name, read)| allows(name, read(token)))
    });
    let count = tokens.len();
    tokens.pop().filter(|_| count == 1).ok_or(TokenError::Tokens { count, present })
}

fn find_key(session: Session, key: &TokenKey, pin: Option<AuthPin>) -> Result<Opened, TokenError> {
    let only = |class, half, named: &[Attribute]| match session
        .find_objects(&[&[Attribute::Class(class)], named].concat())?[..]
    {
        [object] => Ok(object),
        ref found => Err(TokenError::Keys(found.len(), half)),
    };
    let named = |name, make: fn(Vec<u8>) -> Attribute| key.attributes.get(name).cloned().map(make);
    let named = Vec::from_iter(
        named("object", Attribute::Label).into_iter().chain(named("id", Attribute::Id)),
    );
    let private = only(ObjectClass::PRIVATE_KEY, "private", &named)?;
    use AttributeType::{AlwaysAuthenticate, EcParams, EcPoint, Extractable, Id, Sensitive, Sign};
    let facts =
        session.get_attributes(private, &[Id, Sign, Sensitive, Extractable, AlwaysAuthenticate])?;

    // The two halves share their id, and on many tokens not their label.
    let id = facts.iter().find(|it| matches!(it, Attribute::Id(id) if !id.is_empty()));
    let public = only(ObjectClass::PUBLIC_KEY, "public", id.map_or(&named, std::slice::from_ref))?;
    let public_key = match &session.get_attributes(public, &[EcParams, EcPoint])?[..] {
        // The point ends with its two coordinates, whether or not the token wraps it in DER.
        [Attribute::EcParams(curve), Attribute::EcPoint(point)] if curve == PublicKey::CURVE_ID => {
            point
                .last_chunk::<64>()
                .and_then(|it| PublicKey::from_coordinates(&it[..32], &it[32..]))
        }
        _ => None,
    };
    let info = KeyInfo {
        public_key: public_key.ok_or(TokenError::OtherKind)?,
        enabled: facts.contains(&Attribute::Sign(true)),
        exportable: facts.contains(&Attribute::Extractable(true))
            || facts.contains(&Attribute::Sensitive(false)),
        exact_uri: None,
    };
    let pin = pin.filter(|_| facts.contains(&Attribute::AlwaysAuthenticate(true)));
    Ok(Opened { session, private, info, pin })
}

#[cfg(test)]
mod tests {
    use lexops_peers::SoftHsm;

    use super::*;
    use crate::services::{Secret, signer::conformance};

    /// The library learns where its tokens are from a variable, which only a new process can be given.
    #[tokio::test]
    async fn conforms_on_real_softhsm() {
        let Ok(uri) = std::env::var("LEXOPS_TOKEN_UNDER_TEST") else {
            let Some(hsm) = SoftHsm::new() else { return };
            let output = std::process::Command::new(std::env::current_exe().unwrap())
                .args(["--exact", std::thread::current().name().unwrap()])
                .env("LEXOPS_TOKEN_UNDER_TEST", hsm.create_key("release", &[]))
                .env("SOFTHSM2_CONF", hsm.configuration())
                .output();
            let said = String::from_utf8(output.unwrap().stdout).unwrap();
            return assert!(said.contains("ok. 1 passed"), "{said}");
        };
        let key = TokenKey::parse(uri.strip_prefix(TokenKey::SCHEME).unwrap()).unwrap();
        let signer = Pkcs11Signer::new(
            key,
            Unlock { variable: "PIN", value: Some(Secret::new(SoftHsm::PIN)) },
        );
        conformance::run(&signer).await;
        conformance::awkward_signatures(&signer).await;
    }
}
