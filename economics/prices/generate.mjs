// Writes builtin.jsonl and its license from a pinned release of genai-prices.
// Requires npm and tar. To update the list, change the three constants below.
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const version = "0.1.13";
const releaseDate = "2026-10-15";
const integrity = "sha512-kKzGgPFJmKK/muihOFYDtuS8PXYliRFFYWDfzwDFy7bOgyZUnEnDXpBZpo4eT2aM8bz3bXvO50F8AhFSKvMxlw==";

// The first of these providers to list a name determines its price. Resellers are
// excluded, because logs rarely record which one served a request.
const providerIds = ["anthropic", "openai", "google", "x-ai", "deepseek", "mistral", "moonshotai", "zai", "minimax", "cohere", "meta", "cursor", "aws"];
// These providers cache prompts automatically, and bill a cache write as input unless they list a rate for it.
const implicitCacheProviders = ["openai", "google", "x-ai", "deepseek", "moonshotai"];
const sourceKeyByKind = {
  input: "input_mtok", cache_read: "cache_read_mtok", cache_write: "cache_write_mtok",
  cache_write_1h: "cache_write_1h_mtok", output: "output_mtok", web_search: "web_searches_kcount",
};

async function downloadProviders() {
  using directory = mkdtempDisposableSync(join(tmpdir(), "prices-"));
  const [archive] = JSON.parse(execFileSync("npm", ["pack", "--json", `@pydantic/genai-prices@${version}`], { cwd: directory.path }));
  if (archive.integrity !== integrity) throw new Error(`package integrity is ${archive.integrity}, expected ${integrity}`);
  execFileSync("tar", ["xzf", archive.filename], { cwd: directory.path });
  copyFileSync(join(directory.path, "package/LICENSE"), "LICENSE.genai-prices");
  const library = await import(pathToFileURL(join(directory.path, "package/dist/index.js")));
  return await library.waitForUpdate();
}

function matchesRule(rule, name) {
  const [[kind, value]] = Object.entries(rule);
  if (kind === "or") return value.some((part) => matchesRule(part, name));
  if (kind === "and") return value.every((part) => matchesRule(part, name));
  if (kind === "regex") return new RegExp(value).test(name);
  if (kind === "equals") return name === value.toLowerCase();
  return name[{ starts_with: "startsWith", ends_with: "endsWith", contains: "includes" }[kind]](value.toLowerCase());
}

// Returns the complete names that occur in rule, excluding partial ones such as "claude-sonnet-4@".
function listLiteralNames(rule) {
  if (rule.or || rule.and) return (rule.or ?? rule.and).flatMap(listLiteralNames);
  return rule.regex ? [] : Object.values(rule).filter((name) => !/^\W|\W$|-20\d\d$/.test(name));
}

const listPriceEntries = (model) => (Array.isArray(model.prices) ? model.prices : [{ prices: model.prices }]);
const getStartDate = (entry) => entry.constraint?.start_date ?? "";
const listAllDayEntries = (model) => listPriceEntries(model).filter((entry) => !entry.constraint?.start_time);
const findEntryInEffect = (entries, date) =>
  entries.filter((entry) => getStartDate(entry) <= date).sort((a, b) => getStartDate(a).localeCompare(getStartDate(b))).at(-1);
const listTierThresholds = (prices) => Object.values(sourceKeyByKind).flatMap((key) => prices[key]?.tiers?.map((tier) => tier.start) ?? []);
const getRateAbove = (price, size) => (price?.tiers ? (price.tiers.findLast((tier) => tier.start <= size)?.price ?? price.base) : price);
const parseMinutes = (time) => Number(time.slice(0, 2)) * 60 + Number(time.slice(3, 5));

// Returns one price per context-size tier. A tier that standard has and prices
// lacks gets an empty rate, which means that the price is unknown.
function buildTierPrices(providerId, prices, standard, conditions) {
  const ownThresholds = listTierThresholds(prices);
  return [...new Set([0, ...ownThresholds, ...listTierThresholds(standard)])].map((above) => {
    const rate = {};
    if (above === 0 || ownThresholds.includes(above)) {
      for (const [kind, key] of Object.entries(sourceKeyByKind)) rate[kind] = getRateAbove(prices[key], above)?.toString();
      if (implicitCacheProviders.includes(providerId) && standard.cache_write_mtok === undefined) rate.cache_write ??= rate.input;
    }
    return { ...rate, ...conditions, from: conditions.from ? `${conditions.from}T00:00:00Z` : undefined, above: above || undefined };
  });
}

function buildStandardPrices(providerId, model) {
  const allDayEntries = listAllDayEntries(model);
  const peakEntries = listPriceEntries(model).filter((entry) => entry.constraint?.start_time);
  const weekdays = /weekends/i.test(model.price_comments ?? "") || undefined;
  return allDayEntries.flatMap((entry, i) => {
    // Peak rates have no date. They apply to the latest entry; the first of several entries had no peak hours.
    const isLatest = i === allDayEntries.length - 1;
    const peakPrices = (isLatest || i > 0 ? peakEntries : []).flatMap(({ prices, constraint }) => {
      const peak = { start_minute: parseMinutes(constraint.start_time), end_minute: parseMinutes(constraint.end_time), weekdays };
      if (peak.end_minute <= peak.start_minute) throw new Error(`${model.id} has peak hours that span midnight`);
      return buildTierPrices(providerId, isLatest ? prices : {}, entry.prices, { from: getStartDate(entry), peak });
    });
    return [...peakPrices, ...buildTierPrices(providerId, entry.prices, entry.prices, { from: getStartDate(entry) })];
  });
}

function buildServicePrices(providerId, model, entries, service) {
  const dates = [...new Set([...entries, ...listAllDayEntries(model)].map(getStartDate))]
    .filter((date) => findEntryInEffect(entries, date))
    .sort();
  return dates.flatMap((from) => {
    const standard = findEntryInEffect(listAllDayEntries(model), from).prices;
    // Searches cost the same in every service tier, as do cache reads in a Gemini batch.
    const inherited = service.tier ? { web_searches_kcount: standard.web_searches_kcount } : {};
    if (providerId === "google") inherited.cache_read_mtok = standard.cache_read_mtok;
    return buildTierPrices(providerId, { ...inherited, ...findEntryInEffect(entries, from).prices }, standard, { ...service, from });
  });
}

// The package dates a service tier's first price by the day it was verified. It applies from the start of the standard price then in effect.
function backdateFirstEntry(model, entries) {
  const firstDate = entries.map(getStartDate).sort()[0];
  const start_date = getStartDate(findEntryInEffect(listAllDayEntries(model), firstDate));
  return entries.map((entry) => (getStartDate(entry) === firstDate ? { ...entry, constraint: { start_date } } : entry));
}

function buildPrices(providerId, model, regional) {
  const getServiceTier = (variant) => variant.when.processing ?? variant.when.service_tier;
  const variants = (model.price_variants ?? []).filter((variant) => getServiceTier(variant) && getServiceTier(variant) !== "default");
  return [
    ...buildStandardPrices(providerId, model),
    ...[...new Set(variants.map(getServiceTier))].flatMap((tier) =>
      buildServicePrices(providerId, model, backdateFirstEntry(model, variants.filter((variant) => getServiceTier(variant) === tier)), { tier })),
    ...(regional ? buildServicePrices(providerId, model, listAllDayEntries(regional), { region: "bedrock" }) : []),
  ];
}

const providers = await downloadProviders();
const listModels = (id) => providers.find((provider) => provider.id === id).models;
const formatBaseRates = (model) =>
  ["input_mtok", "output_mtok"].map((key) => getRateAbove(listAllDayEntries(model).at(-1).prices[key], 0)).join();
const allModels = providers.flatMap((provider) => provider.models)
  .map((model) => ({ name: model.id.toLowerCase().split("/").at(-1), baseRates: formatBaseRates(model) }));
const bedrockPattern = /^(regional\.)?(anthropic|openai)\.(?!gpt-oss)/;
const lines = new Map([["", { name: "", source: `genai-prices ${version}`, date: releaseDate }]]);

for (const providerId of providerIds) {
  const findModel = (name) => listModels(providerId).find((model) => matchesRule(model.match, name));
  for (const model of listModels(providerId)) {
    const id = model.id.toLowerCase();
    const { input_mtok, requests_kcount } = listAllDayEntries(model).at(-1).prices;
    const isResold = providerId === "google"
      ? id.startsWith("claude")
      : providerId === "aws" && (bedrockPattern.test(id) || /^(global|regional)\./.test(id));
    if (!input_mtok || requests_kcount || isResold || lines.has(id)) continue;

    const regional = listModels("aws").find((other) =>
      bedrockPattern.test(other.id) && findModel(other.id.replace(bedrockPattern, "").replace(/-v\d+:\d+$/, "")) === model);
    // A prefix rule can also match more expensive models, so a name listed by
    // another provider becomes an alias only if its base rates are equal.
    const samePriceNames = allModels.filter((other) => other.baseRates === formatBaseRates(model)).map((other) => other.name);
    const aliases = [...listLiteralNames(model.match), ...samePriceNames]
      .map((name) => name.toLowerCase())
      .filter((name) => findModel(name) === model && !name.includes(":free"));
    for (const name of new Set([id, ...aliases])) {
      if (lines.has(name) || (name !== id && listModels(providerId).some((other) => other.id.toLowerCase() === name))) continue;
      const snapshots = ["-20250102", "-2025-01-02"].some((date) => findModel(name + date) === model) || undefined;
      lines.set(name, name === id
        ? { name, snapshots, source: `genai-prices ${version}, ${providerId}`, prices: buildPrices(providerId, model, regional) }
        : { name, snapshots, alias: id });
    }
  }
}

writeFileSync("builtin.jsonl", [...lines.keys()].sort().map((name) => JSON.stringify(lines.get(name)) + "\n").join(""));
