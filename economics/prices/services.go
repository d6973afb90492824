package prices

import (
	"slices"
	"strings"

	"github.com/shopspring/decimal"
)

// completeAnthropicPrices adds Anthropic's service rates that the price files lack to the prices of the built-in model name.
func completeAnthropicPrices(name string, prices []Price) []Price {
	if !strings.HasPrefix(name, "claude-") {
		return prices
	}
	version := parseModelName(name).version
	if version < 4 || version >= 6 {
		return prices
	}
	regionalMultiplier := decimal.New(11, -1)
	if !slices.ContainsFunc(prices, func(p Price) bool { return p.Region == "bedrock" }) && version >= 4.5 {
		prices = appendScaled(prices, regionalMultiplier, func(s Service) (Service, bool) { return Service{Region: "bedrock"}, s == Service{} })
	}
	if multiplier := getFastModeMultiplier(name); multiplier != 0 {
		prices = appendScaled(prices, decimal.NewFromInt(multiplier), func(s Service) (Service, bool) { return Service{Speed: "fast"}, s == Service{} })
	}
	if version >= 4.6 { // older models do not accept inference_geo
		prices = appendScaled(prices, regionalMultiplier, func(s Service) (Service, bool) { return Service{s.Tier, s.Speed, "us"}, s.Region == "" })
	}
	for i := range prices {
		if prices[i].Input != nil && prices[i].WebSearch == nil {
			prices[i].WebSearch = new(decimal.NewFromInt(webSearchUSD))
		}
	}
	return prices
}

// webSearchUSD is the price of a thousand web searches at Anthropic and OpenAI.
const webSearchUSD = 10

// getFastModeMultiplier returns 0 if the model name has no known price for speed "fast".
func getFastModeMultiplier(name string) int64 {
	switch name {
	case "claude-opus-4-6":
		return 6
	case "claude-opus-4-8", "claude-opus-5":
		return 2
	}
	return 0
}

// appendScaled appends a scaled copy of each price whose service mapService accepts, under the service that it returns.
func appendScaled(prices []Price, multiplier decimal.Decimal, mapService func(Service) (Service, bool)) []Price {
	for _, price := range prices {
		if service, ok := mapService(price.Service); ok {
			price.Service = service
			price.Rate = price.scale(multiplier)
			prices = append(prices, price)
		}
	}
	return prices
}

// The highest known ratio of a service's rate to the standard rate, in tenths.
const (
	maxSpeedMultiplier  = 60 // Claude Opus 4.6 in fast mode
	maxTierMultiplier   = 25 // the priority tier of GPT-5.5
	maxRegionMultiplier = 11
	maxBatchMultiplier  = 8 // also for the flex tier, which is discounted too
)

// getMaxMultiplier returns the product of the highest known multipliers of the options of s.
func (s Service) getMaxMultiplier() decimal.Decimal {
	multiplier := decimal.NewFromInt(1)
	if s.Tier == "batch" || s.Tier == "flex" {
		multiplier = decimal.New(maxBatchMultiplier, -1)
	} else if s.Tier != "" {
		multiplier = decimal.New(maxTierMultiplier, -1)
	}
	if s.Speed != "" {
		multiplier = multiplier.Mul(decimal.New(maxSpeedMultiplier, -1))
	}
	if s.Region != "" {
		multiplier = multiplier.Mul(decimal.New(maxRegionMultiplier, -1))
	}
	return multiplier
}
