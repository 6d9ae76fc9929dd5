// The queue arguments that forms suggest, each with a hint at its value. The broker checks them.
const byPolicyToo = {
  'x-message-ttl': 'milliseconds a message may wait',
  'x-expires': 'milliseconds the queue may be unused',
  'x-max-length': 'most messages',
  'x-max-length-bytes': 'most bytes of bodies',
  'x-overflow': 'drop-head, reject-publish or reject-publish-dlx',
  'x-dead-letter-exchange': 'exchange for dead letters',
  'x-dead-letter-routing-key': 'routing key for dead letters',
  'x-delivery-limit': 'redeliveries before dead-lettering',
  'x-delayed-retry-min': 'milliseconds before the first retry',
  'x-delayed-retry-max': 'most milliseconds before a retry',
  'x-delayed-retry-multiplier': 'growth of each wait',
  'x-message-deduplication': 'true',
  'x-cache-ttl': 'milliseconds a duplicate is remembered',
  'x-cache-size': 'how many are remembered',
  'x-consumer-timeout': 'milliseconds allowed for an ack',
  'x-max-age': "a stream's retention, such as 7D",
};

export const queueArguments = { ...byPolicyToo, 'x-max-priority': '1 to 255', 'x-single-active-consumer': 'true' };

export const policySettings = {
  ...Object.fromEntries(Object.entries(byPolicyToo).map(([name, hint]) => [name.slice('x-'.length), hint])),
  'alternate-exchange': 'exchange for what is not routed',
  'federation-upstream': 'upstream to take messages from',
  'federation-upstream-set': 'a set of upstreams, or all',
};

export const argumentsField = (suggestions, initial) =>
  ({ name: 'arguments', label: 'Arguments', type: 'pairs', noun: 'argument', suggestions, initial });

export const headersField = (suggestions) => ({ name: 'headers', label: 'Headers', type: 'pairs', noun: 'header', suggestions });
