// Reads signed channels with tuf-js, at its default settings, as tuf_client.py does with python-tuf.
//
//     node tuf_client.cjs NODE_MODULES FOLDER URL TARGET...
const [modules, folder, url, ...targets] = process.argv.slice(2);
const { Updater } = require(`${modules}/tuf-js`);
const { readFileSync } = require("node:fs");

(async () => {
  const updater = new Updater({
    metadataDir: folder,
    targetDir: folder,
    metadataBaseUrl: `${url}/tuf`,
    targetBaseUrl: `${url}/tuf/targets`,
  });
  await updater.refresh();
  const read = {};
  for (const target of targets) {
    const info = await updater.getTargetInfo(target);
    read[target] = info ? { text: readFileSync(await updater.downloadTarget(info), "utf8"), custom: info.custom } : null;
  }
  console.log(JSON.stringify(read));
})();
