custom_metrics:
  real_order_ids: shop_metrics:real_order_ids
criteria:
  real_order_ids:
    options: {prefix: A-}
