//! Prices in cents. Two of the tests fail on purpose.

pub fn discounted(price: u32, percent: u32) -> u32 {
    price * percent / 100
}

pub fn shipping(total: u32) -> u32 {
    if total > 5000 { 0 } else { 490 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn discount_lowers_the_price() {
        assert_eq!(discounted(2000, 10), 1800);
    }

    #[test]
    fn shipping_is_free_from_fifty() {
        assert_eq!(shipping(5000), 0);
    }

    #[test]
    fn small_orders_pay_shipping() {
        assert_eq!(shipping(1000), 490);
    }
}
