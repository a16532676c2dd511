// Holds queries and answers against GitHub's published schema: graphql.cjs NODE_MODULES EXCHANGES
// Each query is executed over its own answer, which must then come out unchanged.
const assert = require("node:assert");
const fs = require("node:fs");

const [modules, file] = process.argv.slice(2);
const { buildClientSchema, graphqlSync } = require(`${modules}/graphql`);
const schema = buildClientSchema(require(`${modules}/@octokit/graphql-schema/schema.json`), { assumeValid: true });

for (const [{ query, operationName, variables }, { data }] of JSON.parse(fs.readFileSync(file))) {
  const result = graphqlSync({
    schema,
    source: query,
    operationName,
    variableValues: variables,
    rootValue: data,
    fieldResolver: (parent, _arguments, _context, { path }) => parent[path.key],
  });
  assert.deepStrictEqual(JSON.parse(JSON.stringify(result)), { data }, `${operationName}: ${result.errors ?? JSON.stringify(result)}`);
  console.log(operationName);
}
