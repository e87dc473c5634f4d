# The paper's 22 settings as one Harbor job; see docs/harbor.md. Set `model_name` and `price` in the first entry.
# An API error or an unreachable environment is retried; a timeout, an overflow or a wrong answer is not.
retry:
  max_retries: 2
agents:
  - &agent
    import_path: turnmark_harbor:TurnmarkAgent
    model_name: nemotron-3-30b
    kwargs: &options
      price: 0.05,0.20 # USD per million input and output tokens
      budget: 5 # USD per trial
      tier: T0
      window: 32k
  - { <<: *agent, kwargs: { <<: *options, tier: T1, window: 32k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T2, window: 32k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T3, window: 32k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T4, window: 32k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T0, window: 64k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T1, window: 64k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T2, window: 64k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T3, window: 64k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T4, window: 64k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T0, window: 96k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T1, window: 96k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T2, window: 96k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T3, window: 96k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T4, window: 96k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T0, window: 128k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T1, window: 128k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T2, window: 128k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T3, window: 128k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T4, window: 128k } }
  - { <<: *agent, kwargs: { <<: *options, tier: T4, window: 128k, planning: false } }
  - { <<: *agent, kwargs: { <<: *options, tier: T4, window: 128k, action_space: bash } }
