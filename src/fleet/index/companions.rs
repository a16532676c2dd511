//! The files that are published beside an index, from the code repository and the model's host.

use std::path::Path;

use super::{Indexes, ModelSettings};
use crate::{
    documents::{AssetName, Document, Measure, ModelManifest, Sha256, text},
    error::{Context, Result, same},
    fleet::{FleetError, ticket::Order},
    services::http,
    system::{Sink, disk},
};

/// A companion from the code repository is held in memory.
pub(crate) const CODE_FILE_LIMIT: u64 = 16 << 20;

/// In the order in which a receipt lists them.
pub(super) type Companions = Vec<(AssetName, Measure)>;

impl Indexes<'_> {
    pub(super) async fn gather_companions(
        &self,
        order: &Order,
        folder: &Path,
    ) -> Result<Companions> {
        let mut companions = self.gather_model(order, folder).await?;
        for path in &self.publisher(&order.entry.collection)?.companions {
            companions.push(self.copy_from_code(order, path, folder).await?.0);
        }
        Ok(companions)
    }

    /// The model manifest, then each file that it pins.
    pub(super) async fn gather_model(&self, order: &Order, folder: &Path) -> Result<Companions> {
        let Some(settings) = &self.settings.model else { return Ok(Vec::new()) };
        let (listed, bytes) = self.copy_from_code(order, &settings.manifest, folder).await?;
        let manifest = ModelManifest::parse(&bytes).about(&settings.manifest)?;
        let mut companions = vec![listed];
        for (name, pinned) in &manifest.files {
            refuse_own_name(order, name)?;
            let measure = self
                .fetch_model_file(settings, &manifest, name, pinned, &folder.join(name.as_str()))
                .await;
            companions.push((name.clone(), measure.about(name)?));
        }
        Ok(companions)
    }

    async fn copy_from_code(
        &self,
        order: &Order,
        path: &str,
        folder: &Path,
    ) -> Result<((AssetName, Measure), Vec<u8>)> {
        let name: AssetName = path.rsplit('/').next().unwrap_or(path).parse()?;
        refuse_own_name(order, &name)?;
        let code = self.fleet.code().await?;
        let bytes = code.read(&order.ticket.build_code_commit, path, CODE_FILE_LIMIT).await?;
        disk::write(&folder.join(name.as_str()), &bytes)?;
        Ok(((name, Measure::of(&bytes)), bytes))
    }

    async fn fetch_model_file(
        &self,
        settings: &ModelSettings,
        manifest: &ModelManifest,
        name: &AssetName,
        pinned: &Sha256,
        to: &Path,
    ) -> Result<Measure> {
        let retry = self.transaction.retry;
        if to.try_exists()? {
            let path = to.to_owned();
            let kept = disk::blocking(move || disk::measure(&path, &Default::default())).await?;
            if kept.sha256 == *pinned {
                return Ok(kept);
            }
        }
        let file = settings.remote_names.get(name).map_or(name.as_str(), String::as_str);
        let values = [
            ("revision", manifest.revision.as_str()),
            ("file", file),
            ("model_id", &manifest.model_id),
        ];
        let source = text::fill(&settings.url, "{}", &values);
        let sink = Sink::file(to)?.limited(self.transaction.destination.limits().asset_bytes);
        if source.contains("://") {
            let url = source.parse().ok().filter(http::is_private_channel);
            let url = url.ok_or_else(|| {
                FleetError::Setting("`index.model.url` is not an https URL".to_owned())
            })?;
            self.step(&format!("downloading {name}"));
            retry
                .resume(&sink, || self.http.download("downloading it", url.clone(), &sink))
                .await?;
        } else {
            let (file, sink) = (fs_err::File::open(self.hooks.root.join(source))?, sink.clone());
            disk::blocking(move || sink.fill(file)).await?;
        }
        same("sha256", pinned, &sink.measure().sha256)
            .or_hint("the model's host no longer serves the bytes that the model manifest pins")?;
        Ok(sink.measure())
    }
}

/// A companion shares a folder with the index, and must not overwrite it.
fn refuse_own_name(order: &Order, name: &AssetName) -> Result<(), FleetError> {
    let names = order.id().names();
    let mut own = [&names.index, &names.vectors]
        .into_iter()
        .chain(names.listed_documents())
        .chain(names.unlisted_documents());
    match own.any(|own| own == name) {
        true => Err(FleetError::Setting(format!(
            "the companion {name} has the name of one of the release's own assets"
        ))),
        false => Ok(()),
    }
}
