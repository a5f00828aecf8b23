newCheckout: false
